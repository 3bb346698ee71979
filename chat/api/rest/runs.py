"""Sending, stopping and answering."""

from uuid import UUID

from rest_framework.request import Request
from rest_framework.response import Response

from django_aiui.chat.api.base import ChatView
from django_aiui.chat.api.rest import shapes
from django_aiui.chat.messages.protocol import message_json
from django_aiui.chat.requests import Chat, Regenerate
from django_aiui.chat.store.history import find_message
from django_aiui.chat.store.starts import Start


class RunView(ChatView):
    def start(self, request: Chat | Regenerate, *, wait: bool) -> Response:
        self.require_asgi()
        started = self.with_engine(lambda engine: engine.start(Start(self.owner, request)))
        return self.outcome(started.session_id, started.run_id, wait=wait)

    def outcome(self, session_id: str, run_id: str, *, wait: bool, answered: int = 0) -> Response:
        ids = {"message_id": run_id, "session_id": session_id, "run_id": run_id}
        if not wait:
            return Response({**ids, "status": "sent", "message": None})
        reply = self.with_engine(
            lambda engine: engine.reply(self.owner, run_id, or_question=answered)
        )
        return Response({**ids, "status": reply.status, "message": message_json(reply)})


class SendView(RunView):
    def post(self, request: Request) -> Response:
        """Send a message, and by default wait for the reply."""
        send = self.body(shapes.Send)
        return self.start(send, wait=send.wait)


class RegenerateView(RunView):
    def post(self, request: Request, id: UUID) -> Response:
        """Make a new version of a reply."""
        options = self.body(shapes.Remake)
        place = {"session_id": find_message(self.owner, id).session.key, "message_id": id}
        return self.start(
            Regenerate.model_validate(options.model_dump() | place), wait=options.wait
        )


class AnswerView(RunView):
    def post(self, request: Request) -> Response:
        """Answer a paused run's question, and by default wait for the reply."""
        answer = self.body(shapes.Respond)
        number = self.with_engine(lambda engine: engine.answer(self.owner, answer))
        return self.outcome(
            answer.session_id, str(answer.run_id), wait=answer.wait, answered=number
        )


class AbortView(ChatView):
    def post(self, request: Request) -> Response:
        """Stop a run, and keep its reply so far."""
        abort = self.body(shapes.Stop)
        run_id = self.with_engine(lambda engine: engine.stop(self.owner, abort))
        return Response({"status": "aborted" if run_id else "no_active_run", "run_id": run_id})
