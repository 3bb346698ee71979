"""Uploads, and the bytes of any stored file."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F, QuerySet
from django.http import HttpResponseBase
from django.utils.translation import gettext as _
from pydantic import BaseModel, Field
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from django_aiui.chat.api.base import ChatView
from django_aiui.chat.models import Session
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.requests import SessionId, parse
from django_aiui.chat.store.quotas import check_storage
from django_aiui.chat.store.sessions import find_session, open_session
from django_aiui.media import limits, store
from django_aiui.media.models import Attachment
from django_aiui.media.serving import serve
from django_aiui.media.shapes import FileInfo

MULTIPART_OVERHEAD = limits.MB


class Upload(FileInfo):
    session_id: str
    sent: bool
    """Whether it is on a message, and so can no longer be withdrawn."""


class Uploads(BaseModel):
    attachments: list[Upload]


class UploadsQuery(BaseModel):
    session_id: SessionId


class UploadForm(BaseModel):
    session_id: SessionId | None = None


class MediaQuery(BaseModel):
    preview: bool = Field(False, description="A small WebP, if the image has a `preview_url`.")
    download: bool = Field(False, description="Have a browser save the file.")


UPLOAD_BODY: dict[str, Any] = {
    "type": "object",
    "properties": {
        "file": {"type": "string", "format": "binary"},
        "session_id": UploadsQuery.model_json_schema()["properties"]["session_id"],
    },
    "required": ["file"],
}


def store_upload(owner: Owner, key: str | None, data: bytes, name: str) -> Attachment:
    """Raises `MediaError` or `Refusal`. A session that is new is made once the file has passed."""
    limits.check_size(len(data), limits.UPLOAD_BYTES)
    check_storage(owner, len(data))
    row = store.examine(data, name, uploaded=True)
    try:
        return store.save(row, data, open_session(owner, key).pk)
    except store.StorageError:
        raise Refusal("unavailable", _("The file could not be stored. Try again.")) from None


def _upload_json(row: Attachment, session: Session) -> Upload:
    return {**row.info(), "session_id": session.key, "sent": row.message_id is not None}


def _no_such_file() -> Refusal:
    return Refusal("not_found", _("There is no such file."))


def _files_of(owner: Owner) -> QuerySet[Attachment]:
    return Attachment.objects.filter(session__in=Session.objects.owned_by(owner))


class UploadsView(ChatView):
    parser_classes = [MultiPartParser]

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        # Before the CSRF check, which parses the body.
        if (length := request.headers.get("Content-Length", "")).isdecimal():
            limits.check_size(int(length) - MULTIPART_OVERHEAD, limits.UPLOAD_BYTES)
        super().initial(request, *args, **kwargs)

    def get(self, request: Request) -> Response:
        """A session's uploads, oldest first."""
        session = find_session(self.owner, self.parameters(UploadsQuery).session_id)
        rows = session.files.filter(uploaded=True).order_by("created_at")
        return Response({"attachments": [_upload_json(row, session) for row in rows]})

    def post(self, request: Request) -> Response:
        """Upload a file, to be sent with `attachment_ids`. A session that is new is made."""
        key = parse(UploadForm, {"session_id": request.POST.get("session_id") or None}).session_id
        if len(files := request.FILES.getlist("file")) != 1:
            raise Refusal("invalid", _("file: send one file, as multipart/form-data."))
        data = files[0].read(limits.UPLOAD_BYTES + 1)
        row = store_upload(self.owner, key, data, files[0].name or "")
        return Response(_upload_json(row, row.session), 201)


class UploadView(ChatView):
    def delete(self, request: Request, id: UUID) -> Response:
        """Withdraw an upload that has not been sent."""
        upload = _files_of(self.owner).filter(pk=id, uploaded=True)
        with transaction.atomic():
            # A write that changes nothing locks the row, on SQLite too, against being sent now.
            if upload.filter(message=None).update(size=F("size")):
                upload.delete()
                return Response(status=204)
        if not upload.exists():
            raise _no_such_file()
        raise Refusal("already_sent", _("This file is part of a message, and goes with its chat."))


class MediaView(ChatView):
    def identify(self, request: Request) -> Owner:
        # Staff need not be allowed to chat in order to inspect chats.
        return Owner.of_user(request.user) if _sees_all(request.user) else super().identify(request)

    def get(self, request: Request, id: UUID) -> HttpResponseBase:
        """A stored file, whole or by `Range`."""
        asked = self.parameters(MediaQuery)
        visible = Attachment.objects.all() if _sees_all(request.user) else _files_of(self.owner)
        try:
            row = visible.get(pk=id)
            return serve(request._request, row, preview=asked.preview, download=asked.download)
        except (Attachment.DoesNotExist, FileNotFoundError):
            raise _no_such_file() from None


def _sees_all(user: Any) -> bool:
    return getattr(user, "is_staff", False) and user.has_perm("aiui_media.view_attachment")
