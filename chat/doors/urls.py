from django.urls import path

from django_aiui.chat.doors.handshake import NotUpgraded

urlpatterns = [
    path("api/chat/ws", NotUpgraded.as_view(), name="socket"),
]
