"""The Server-Sent Events door."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from django.http import StreamingHttpResponse
from django.utils.translation import gettext as _
from rest_framework.request import Request

from django_aiui.chat.api import shapes
from django_aiui.chat.api.base import ChatView
from django_aiui.chat.conversation.history import find_message
from django_aiui.chat.doors.follower import PONG, Follower
from django_aiui.chat.doors.progress import Progress
from django_aiui.chat.doors.streams import COMMENT, EventStream
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.runs.engine import Engine
from django_aiui.chat.runs.frames import Frame
from django_aiui.chat.runs.starts import Start


class RunStreamView(ChatView):
    def post(self, request: Request) -> StreamingHttpResponse:
        """Send a message and stream its run; with `Last-Event-ID`, only resume that stream."""
        self.require_asgi()
        if event_id := request.headers.get("Last-Event-ID", "").strip():
            follower = rejoin(self, Progress.parse(event_id))
        else:
            start = Start(self.owner, self.body(shapes.RunBody).chat())
            follower = self.with_engine(lambda engine: Follower.start(start))
        return EventStream(request, self.owner, follower, _events(follower)).response()


def rejoin(view: ChatView, progress: Progress) -> Follower:
    reply = find_message(view.owner, progress.run_id)
    if not reply.seq:
        raise Refusal("not_found", _("There is no such run."))

    async def follow(engine: Engine) -> Follower:
        return Follower(view.owner, reply.session.key, progress)

    return view.with_engine(follow)


async def _events(follower: Follower) -> AsyncGenerator[str, None]:
    def event(frame: Frame) -> str:
        return f"id: {follower.progress}\ndata: {frame.text()}\n\n"

    ids = {"session_id": follower.session_id, "run_id": follower.run_id}
    yield event(Frame({"type": "session", **ids}))
    try:
        async with aclosing(follower.frames()) as frames:
            async for frame in frames:
                yield COMMENT if frame is PONG else event(frame)
    except Refusal as refusal:
        yield event(Frame({"type": "error", **refusal.as_json()}))
    yield event(Frame({"type": "end"}))
