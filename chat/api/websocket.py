"""The WebSocket door."""

import asyncio
import json
import logging
from contextlib import suppress
from typing import Any

from channels.consumer import get_handler_name
from channels.generic.websocket import AsyncWebsocketConsumer
from django.utils.translation import gettext as _

from django_aiui.chat import requests
from django_aiui.chat.access import check_may_chat, logged_out
from django_aiui.chat.api.logins import SUBPROTOCOL, Login, authenticate
from django_aiui.chat.api.outbox import Outbox
from django_aiui.chat.api.sockets import sockets
from django_aiui.chat.live.frames import Frame
from django_aiui.chat.live.subscription import Watcher
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal, unavailable
from django_aiui.chat.runs.engine import engine
from django_aiui.chat.store.starts import Start
from django_aiui.conf import config
from django_aiui.db import UNAVAILABLE, hooks, query
from django_aiui.media.backpressure import not_reading, valve_for
from django_aiui.values import clean_text

logger = logging.getLogger("django_aiui")

CLOSE_CODES = {"unauthenticated": 4401, "forbidden": 4403}
TOO_SLOW = 4408
TRY_AGAIN = 4503
CLIENT_GONE = (OSError, RuntimeError)
"""What a server may raise from `send`, just before it says that the client has gone."""
MOST_WATCHED = 200


class ChatConsumer(AsyncWebsocketConsumer):
    login: Login

    def __init__(self, request: Any) -> None:
        super().__init__()
        self._request = request
        self._html = request.GET.get("html") == "1"
        self._outbox = Outbox()
        self._watchers: dict[str, Watcher] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._closing = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        # Channels' own loop would also listen to the layer, which only the relay needs, and before
        # each message wait its turn on the one thread that all sync code shares.
        self.scope, self.base_send = scope, send
        try:
            while (message := await receive())["type"] != "websocket.disconnect":
                await getattr(self, get_handler_name(message))(message)
        finally:
            self._fall_silent()

    async def websocket_receive(self, message: Any) -> None:
        with not_reading(self.scope):
            await super().websocket_receive(message)

    async def connect(self) -> None:
        offered = list(self.scope.get("subprotocols") or ())
        try:
            self.login = await query(authenticate, self._request, offered)
        except Refusal as refusal:
            await self.close(CLOSE_CODES[refusal.code])
            return
        except UNAVAILABLE:
            await self.close(TRY_AGAIN)
            return
        await self.accept(SUBPROTOCOL if SUBPROTOCOL in offered else None)
        sockets().add(self)
        self._tasks.append(asyncio.create_task(self._write()))

    async def _write(self) -> None:
        with suppress(*CLIENT_GONE), valve_for(self.scope) as valve:
            while await valve.open.wait():
                await self.base_send({"type": "websocket.send", "text": await self._outbox.get()})

    def _send(self, frame: Frame) -> None:
        if not self._outbox.put(frame.text(self._html)):
            self._hang_up(TOO_SLOW)

    def _fall_silent(self) -> None:
        self._closing = True
        sockets().discard(self)
        for watcher in self._watchers.values():
            watcher.close()
        while self._tasks:
            self._tasks.pop().cancel()

    def _hang_up(self, code: int, why: Refusal | None = None) -> None:
        async def say_goodbye() -> None:
            with suppress(*CLIENT_GONE):
                if why:
                    await self.send(Frame({"type": "error", **why.as_json()}).text())
                await self.close(code)

        if not self._closing:
            self._fall_silent()
            self._tasks.append(asyncio.create_task(say_goodbye()))

    def log_out(self, refusal: Refusal | None = None) -> None:
        why = refusal or logged_out()
        self._hang_up(CLOSE_CODES[why.code], why)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        data: Any = None
        try:
            try:
                data = json.loads(text_data or bytes_data or "")
            except (ValueError, RecursionError):
                raise Refusal("invalid", _("A frame must be a JSON object.")) from None
            if not self._closing:
                await self._handle(requests.parse(requests.CLIENT_FRAME, data))
        except Refusal as refusal:
            self._refuse(refusal, data)
        except UNAVAILABLE:
            self._refuse(unavailable(), data)
        except Exception:
            logger.exception("A frame could not be handled")
            self._refuse(unavailable(), data)

    def _refuse(self, refusal: Refusal, asked: Any) -> None:
        if refusal.code in CLOSE_CODES:
            self.log_out(refusal)
            return
        given = asked if isinstance(asked, dict) else {}
        names = [name for name in ("session_id", "client_id") if isinstance(given.get(name), str)]
        echo = {name: clean_text(given[name][:200]) for name in names}
        self._send(Frame({"type": "error", **refusal.as_json(), **echo}))

    async def _handle(self, frame: requests.ClientFrame) -> None:
        if isinstance(frame, requests.PingFrame):
            self._send(Frame({"type": "pong"}))
            return
        owner = await self._current_owner()
        match frame:
            case requests.ChatFrame() | requests.RegenerateFrame() if engine().closing:
                self._hang_up(TRY_AGAIN)  # The client sends it again, to another process.
            case requests.ChatFrame() | requests.RegenerateFrame():
                await self._start(Start(owner, frame))
            case requests.SubscribeFrame(type="subscribe"):
                await asyncio.wait([self._watcher(frame.session_id).sync()])
            case requests.SubscribeFrame():
                self._forget(frame.session_id)
            case requests.AbortFrame():
                if not await engine().stop(owner, frame):
                    raise Refusal("no_active_run", _("There is no reply to stop."))
            case requests.AnswerFrame():
                await engine().answer(owner, frame)
                ids = {"session_id": frame.session_id, "run_id": str(frame.run_id)}
                self._send(Frame({"type": "ask_response_ack", **ids}))

    async def _current_owner(self) -> Owner:
        owner = await sockets().logins.submit(self.login)
        if owner is None or self._closing:
            raise logged_out()
        if config().CAN_CHAT:
            await hooks(check_may_chat, owner)
        return owner

    async def _start(self, start: Start) -> None:
        watcher = self._watcher(start.key)
        try:
            started = await engine().start(start, watcher)
        except Refusal:
            if watcher.position is None:
                self._forget(start.key)
            raise
        if self._closing:
            watcher.close()
        elif started.repeated:
            await asyncio.wait([watcher.sync(client_id=start.request.client_id or "")])

    def _watcher(self, key: str) -> Watcher:
        watchers = self._watchers
        watcher = watchers.pop(key, None)
        if len(watchers) >= MOST_WATCHED:
            idle = (key for key, each in watchers.items() if not each.running)
            self._forget(next(idle, next(iter(watchers))))
        watchers[key] = watcher or engine().watcher(
            self.login.owner, key, self._send, html=self._html
        )
        return watchers[key]

    def _forget(self, key: str) -> None:
        if watcher := self._watchers.pop(key, None):
            watcher.close()
