import uuid

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class Attachment(models.Model):
    """A stored file. It belongs to whoever owns its session, and goes when that does."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    session = models.ForeignKey("aiui_chat.Session", models.CASCADE, related_name="files")
    # The first message that showed it; none for an upload that has not been sent.
    message = models.ForeignKey(
        "aiui_chat.Message", models.CASCADE, null=True, blank=True, related_name="files"
    )
    uploaded = models.BooleanField(_("uploaded by the user"), default=False)
    file = models.FileField(_("file"))
    filename = models.CharField(_("name"), max_length=255)
    content_type = models.CharField(_("type"), max_length=255)
    size = models.PositiveBigIntegerField(_("size"))
    created_at = models.DateTimeField(_("created"), default=timezone.now, db_index=True)

    class Meta:
        verbose_name = _("attachment")
        verbose_name_plural = _("attachments")

    def __str__(self) -> str:
        return self.filename
