from django.urls import path

from django_aiui.chat.doors.ag_ui.view import AgUiView
from django_aiui.chat.doors.handshake import NotUpgraded
from django_aiui.chat.doors.sse import RunStreamView

urlpatterns = [
    path("api/chat/ws", NotUpgraded.as_view(), name="socket"),
    path("run", RunStreamView.as_view(), name="run"),
    path("api/ag-ui", AgUiView.as_view(), name="ag_ui"),
]
