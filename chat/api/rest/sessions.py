"""Listing, making, renaming and deleting sessions."""

from rest_framework.request import Request
from rest_framework.response import Response

from django_aiui.chat.api.base import ChatView
from django_aiui.chat.api.rest import shapes
from django_aiui.chat.requests import Abort
from django_aiui.chat.store.changes import rename
from django_aiui.chat.store.sessions import (
    find_session,
    list_sessions,
    open_session,
    session_json,
)


class SessionsView(ChatView):
    def get(self, request: Request) -> Response:
        """Sessions, newest first; with `q`, those whose title or text has each of its words."""
        asked = self.parameters(shapes.SessionsQuery)
        limit = min(asked.limit, shapes.MOST_IN_A_PAGE)
        page = list_sessions(self.owner, asked.q, asked.before, limit)
        return Response({"sessions": [*map(session_json, page.sessions)], "before": page.before})

    def post(self, request: Request) -> Response:
        """Make an empty session."""
        new = self.body(shapes.NewSession)
        session = open_session(self.owner, new.session_id)
        if new.title:
            rename(session, new.title)
        return Response({"session_id": session.key, **session_json(session)}, 201)


class SessionView(ChatView):
    def get(self, request: Request, session_id: str) -> Response:
        """One session."""
        return Response(session_json(find_session(self.owner, session_id)))

    def patch(self, request: Request, session_id: str) -> Response:
        """Rename a session."""
        session = find_session(self.owner, session_id)
        rename(session, self.body(shapes.Rename).title)
        return Response(session_json(session))

    def delete(self, request: Request, session_id: str) -> Response:
        """Delete a session with its messages and files, and stop its run."""
        session = find_session(self.owner, session_id)
        if session.runs.live().exists():
            self.with_engine(lambda engine: engine.stop(self.owner, Abort(session_id=session.key)))
        session.delete()
        return Response(status=204)
