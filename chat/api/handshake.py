"""The socket's place among the site's URLs, by which `with_chat` finds the prefix."""

from django.utils.translation import gettext as _
from rest_framework.request import Request
from rest_framework.response import Response

from django_aiui.chat.api.base import ChatView
from django_aiui.chat.refusals import Refusal


class NotUpgraded(ChatView):
    def get(self, request: Request) -> Response:
        self.require_asgi()
        raise Refusal("invalid", _("This is a WebSocket. A proxy must pass the Upgrade header on."))
