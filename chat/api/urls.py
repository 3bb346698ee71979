from django.urls import include, path, re_path

from django_aiui.chat.api import agents, health, messages, runs, schema, sessions
from django_aiui.chat.api.base import NothingHere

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
    path("api/agents", agents.AgentsView.as_view(), name="agents"),
    path("api/agents/<path:id>", agents.AgentView.as_view(), name="agent"),
    path("api/health", health.HealthView.as_view(), name="health"),
    path("api/schema", schema.SchemaView.as_view(), name="schema"),
    path("", include("django_aiui.chat.api.files")),
    re_path("^api/(?:agents|chat/(?:attachments|history|media|messages))/", NothingHere.as_view()),
]
