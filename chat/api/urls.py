from django.urls import include, path

from django_aiui.chat.api import messages, runs, sessions

urlpatterns = [
    path("api/chat/send", runs.SendView.as_view(), name="send"),
    path("api/chat/abort", runs.AbortView.as_view(), name="abort"),
    path("api/chat/answer", runs.AnswerView.as_view(), name="answer"),
    path("api/chat/history/<str:session_id>", messages.HistoryView.as_view(), name="history"),
    path("api/chat/messages/<uuid:id>", messages.MessageView.as_view(), name="message"),
    path(
        "api/chat/messages/<uuid:id>/regenerate", runs.RegenerateView.as_view(), name="regenerate"
    ),
    path("api/chat/messages/<uuid:id>/select", messages.SelectView.as_view(), name="select"),
    path("api/chat/messages/<uuid:id>/feedback", messages.FeedbackView.as_view(), name="feedback"),
    path("sessions", sessions.SessionsView.as_view(), name="sessions"),
    path("sessions/<str:session_id>", sessions.SessionView.as_view(), name="session"),
    path("sessions/<str:session_id>/runs", messages.SessionRunsView.as_view(), name="runs"),
    path("", include("django_aiui.chat.api.files")),
]
