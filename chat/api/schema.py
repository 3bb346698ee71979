"""Serves the OpenAPI document."""

from django.urls import reverse
from rest_framework.request import Request
from rest_framework.response import Response

from django_aiui.chat.api.base import PublicView


class SchemaView(PublicView):
    def get(self, request: Request) -> Response:
        """This document. It needs no login."""
        from django_aiui.chat.api.openapi import document  # It imports the URLs that lead here.

        prefix = reverse("aiui:schema").removesuffix("/api/schema")
        return Response({**document(), "servers": [{"url": prefix or "/"}]})
