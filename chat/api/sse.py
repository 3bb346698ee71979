"""The Server-Sent Events door."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from django.http import StreamingHttpResponse
from rest_framework.request import Request

from django_aiui.chat.api.base import ChatView
from django_aiui.chat.api.follower import PONG, Follower
from django_aiui.chat.api.rest import shapes
from django_aiui.chat.api.streams import COMMENT, EventStream, rejoin
from django_aiui.chat.live.frames import Frame
from django_aiui.chat.live.progress import Progress
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.store.starts import Start


class RunStreamView(ChatView):
    def post(self, request: Request) -> StreamingHttpResponse:
        """Send a message and stream its run; with `Last-Event-ID`, only resume that stream."""
        self.require_asgi()
        if event_id := request.headers.get("Last-Event-ID", "").strip():
            return EventStream(self, rejoin(self.owner, Progress.parse(event_id)), _events)
        start = Start(self.owner, self.body(shapes.RunBody).chat())
        return EventStream(self, partial(Follower.start, start), _events)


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
