import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import django_aiui.media.storage


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("aiui_chat", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Attachment",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "uploaded",
                    models.BooleanField(default=False, verbose_name="uploaded by the user"),
                ),
                (
                    "file",
                    models.FileField(
                        storage=django_aiui.media.storage.field_storage,
                        upload_to="",
                        verbose_name="file",
                    ),
                ),
                ("filename", models.CharField(max_length=255, verbose_name="name")),
                ("content_type", models.CharField(max_length=255, verbose_name="type")),
                ("size", models.PositiveBigIntegerField(verbose_name="size")),
                (
                    "digest",
                    models.CharField(
                        blank=True, editable=False, max_length=64, verbose_name="SHA-256"
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, verbose_name="created"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("image", "As a picture"),
                            ("text", "As text"),
                            ("other", "By name only"),
                        ],
                        default="other",
                        max_length=5,
                        verbose_name="reaches a model",
                    ),
                ),
                ("text", models.TextField(blank=True, editable=False, verbose_name="text")),
                ("note", models.TextField(blank=True, verbose_name="note")),
                ("width", models.PositiveIntegerField(blank=True, null=True, verbose_name="width")),
                (
                    "height",
                    models.PositiveIntegerField(blank=True, null=True, verbose_name="height"),
                ),
                ("has_preview", models.BooleanField(default=False, editable=False)),
                (
                    "preview",
                    models.FileField(
                        blank=True,
                        editable=False,
                        storage=django_aiui.media.storage.field_storage,
                        upload_to="",
                    ),
                ),
                (
                    "picture",
                    models.FileField(
                        blank=True,
                        editable=False,
                        storage=django_aiui.media.storage.field_storage,
                        upload_to="",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="files",
                        to="aiui_chat.message",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="files",
                        to="aiui_chat.session",
                    ),
                ),
            ],
            options={
                "verbose_name": "attachment",
                "verbose_name_plural": "attachments",
                "base_manager_name": "objects",
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(
                            ("uploaded", False), models.Q(("digest", ""), _negated=True)
                        ),
                        fields=("session", "digest"),
                        name="aiui_stored_once",
                    )
                ],
            },
        ),
    ]
