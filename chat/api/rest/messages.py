"""Reading and rating messages, and moving between branches."""

from uuid import UUID

from django.utils.translation import gettext as _
from rest_framework.request import Request
from rest_framework.response import Response

from django_aiui.chat.api.base import ChatView
from django_aiui.chat.api.rest import shapes
from django_aiui.chat.live.frames import Json
from django_aiui.chat.models import Session
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.runs.snapshots import drawn_json
from django_aiui.chat.store.changes import rate, show_branch
from django_aiui.chat.store.history import find_message, read_message, read_page
from django_aiui.chat.store.sessions import find_session


def history_json(session: Session, asked: shapes.HistoryQuery) -> Json:
    page = read_page(session, min(asked.limit, shapes.MOST_IN_A_PAGE), asked.before)
    messages = [drawn_json(message, asked.html) for message in page.messages]
    return {"session_id": session.key, "messages": messages, "has_more": page.has_more}


class HistoryView(ChatView):
    def get(self, request: Request, session_id: str) -> Response:
        """The newest messages of the shown branch, oldest first."""
        asked = self.parameters(shapes.HistoryQuery)
        return Response(history_json(find_session(self.owner, session_id), asked))


class SessionRunsView(ChatView):
    def get(self, request: Request, session_id: str) -> Response:
        """The messages, as in history."""
        asked = self.parameters(shapes.HistoryQuery)
        history = history_json(find_session(self.owner, session_id), asked)
        return Response({"runs": history["messages"], "has_more": history["has_more"]})


class MessageView(ChatView):
    def get(self, request: Request, id: UUID) -> Response:
        """One message, whole."""
        html = self.parameters(shapes.Drawn).html
        return Response(drawn_json(read_message(find_message(self.owner, id)), html))


class SelectView(ChatView):
    def post(self, request: Request, id: UUID) -> Response:
        """Show the branch that this message is on, and answer with its history."""
        message = find_message(self.owner, id)
        show_branch(message)
        asked = shapes.HistoryQuery(html=self.parameters(shapes.Drawn).html)
        return Response(history_json(message.session, asked))


class FeedbackView(ChatView):
    def put(self, request: Request, id: UUID) -> Response:
        """Rate a reply, or with no rating take that back."""
        feedback, html = self.body(shapes.Feedback), self.parameters(shapes.Drawn).html
        message = find_message(self.owner, id)
        if message.role != "assistant":
            raise Refusal("invalid", _("Only a reply can be rated."))
        rate(message, feedback.rating or "", feedback.comment)
        return Response(drawn_json(read_message(message), html))
