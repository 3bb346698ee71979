"""Talks to the site's other processes over the channel layer.

The layer loses messages, so nothing here is needed for a right result: it only spares the other
side a wait for the database. Each process has one channel, and tells the rest which sessions it
watches; frames go only where they are wanted.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast
from uuid import uuid4

import orjson
from channels.exceptions import ChannelFull
from channels.layers import InMemoryChannelLayer, channel_layers
from django.utils.crypto import salted_hmac

from django_aiui.chat.live.broker import Hub
from django_aiui.chat.live.frames import Frame, Json, Position, Topic

logger = logging.getLogger("django_aiui")

EVERYONE = ""
HEARTBEAT = 3.0
"""RedisChannelLayer's `receive` fails after five seconds without a message."""
PATIENCE = 2.0
ANSWER_WAIT = 1.0


def shared_layer() -> Any:
    """The site's channel layer, if it reaches other processes."""
    # An instance of our own, since RedisChannelLayer's can listen on only one event loop.
    layer = channel_layers.make_backend("default") if "default" in channel_layers else None
    return None if isinstance(layer, InMemoryChannelLayer) else layer


def _heed_cancellation() -> None:
    """On Python 3.11 redis-py can swallow one, and the event loop would then never close."""
    if cast(asyncio.Task[None], asyncio.current_task()).cancelling():
        raise asyncio.CancelledError


async def _soon(work: Coroutine[Any, Any, Any]) -> Any:
    async with asyncio.timeout(PATIENCE):
        result = await work
    _heed_cancellation()
    return result


async def _end(tasks: list[asyncio.Task[None]]) -> None:
    """Cancel until they end, but leave the layer time to clean up after each cancellation."""
    pending = {task for task in tasks if not task.cancelling()}
    while not all(task.done() for task in tasks):
        for task in pending:
            task.cancel()
        _done, pending = await asyncio.wait(tasks, timeout=0.5)
    await asyncio.gather(*tasks, return_exceptions=True)


@dataclass
class Peer:
    topics: set[Topic] = field(default_factory=set)
    heard_at: float = 0


class Relay:
    def __init__(self, layer: Any, hub: Hub, on_poke: Callable[[], None]) -> None:
        self.connected = False
        self._away = False
        self._layer = layer
        self._hub = hub
        self._on_poke = on_poke
        # Sites that share a Redis must not hear each other.
        self._group = "aiui." + salted_hmac("aiui.relay", "", algorithm="sha256").hexdigest()[:32]
        self._channel = ""
        self._heard_self = 0.0
        self._peers: dict[str, Peer] = {}
        self._outbox: dict[str, list[bytes]] = defaultdict(list)
        self._posted = asyncio.Event()
        self._asked: dict[str, asyncio.Future[Any]] = {}

    def watch(self, topic: Topic) -> None:
        if self._peers:
            self._post(EVERYONE, "watch", topic)

    def watched_elsewhere(self, topic: Topic) -> bool:
        return any(topic in peer.topics for peer in self._peers.values())

    def forward(self, topic: Topic, frame: Frame) -> None:
        for channel, peer in self._peers.items():
            if topic in peer.topics and frame.position:
                self._post(
                    channel, "frame", topic, frame.data, frame.html, [*frame.position], frame.url
                )

    def poke(self) -> None:
        """Have every process look for commands now."""
        self._post(EVERYONE, "poke")

    def changed(self, topic: Topic) -> None:
        self._post(EVERYONE, "changed", topic)

    async def live_reply(
        self, run_id: str, topic: Topic, *, html: bool
    ) -> tuple[Json, Position] | None:
        """Ask the run's owner for it. Every frame after the answer is forwarded here."""
        if self._away:
            return None
        ticket = uuid4().hex
        self._asked[ticket] = asyncio.get_running_loop().create_future()
        self._post(EVERYONE, "ask", topic, run_id, html, ticket)
        try:
            return await asyncio.wait_for(self._asked[ticket], ANSWER_WAIT)
        except TimeoutError:
            return None
        finally:
            del self._asked[ticket]

    async def serve(self) -> None:
        """Run until cancelled, joining anew whenever the layer fails."""
        while True:
            try:
                await self._session()
            except Exception as failure:
                _heed_cancellation()
                if not self._away:
                    logger.warning("The channel layer is away: %r", failure)
            self.connected, self._away = False, True
            self._peers.clear()
            self._outbox.clear()
            await asyncio.sleep(1)

    async def _session(self) -> None:
        self._channel = await _soon(self._layer.new_channel("aiui"))
        await _soon(self._layer.group_add(self._group, self._channel))
        self.connected, self._away = True, False
        tasks = [
            asyncio.create_task(job()) for job in (self._listen, self._send_posted, self._beat)
        ]
        try:
            done, _rest = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            await _end(tasks)
            with suppress(Exception):  # It would hide why this ended.
                await _soon(self._layer.group_discard(self._group, self._channel))

    async def _beat(self) -> None:
        while True:
            self._post(EVERYONE, "watching", list(self._hub.watchers))
            await asyncio.sleep(HEARTBEAT)
            silent = time.monotonic() - 3 * HEARTBEAT
            self._peers = {c: peer for c, peer in self._peers.items() if peer.heard_at > silent}
            if self._heard_self < silent:
                raise ConnectionError("This process no longer hears its own heartbeat.")
            await _soon(self._layer.group_add(self._group, self._channel))

    def _post(self, channel: str, *item: Any) -> None:
        self._outbox[channel].append(orjson.dumps(item))
        self._posted.set()

    async def _send_posted(self) -> None:
        while await self._posted.wait():
            self._posted.clear()
            outbox, self._outbox = self._outbox, defaultdict(list)
            for channel, items in outbox.items():
                message = {"type": "aiui", "from": self._channel, "items": items}
                if channel == EVERYONE:
                    await _soon(self._layer.group_send(self._group, message))
                else:
                    with suppress(ChannelFull):  # That process is dead, or will mend the gap.
                        await _soon(self._layer.send(channel, message))

    async def _listen(self) -> None:
        self._heard_self = time.monotonic()
        while True:
            message = await self._layer.receive(self._channel)
            sender = message["from"]
            if sender == self._channel:
                self._heard_self = time.monotonic()
                continue
            if sender not in self._peers:
                self._peers[sender] = Peer()
                self._post(sender, "watching", list(self._hub.watchers))
            self._peers[sender].heard_at = time.monotonic()
            for item in message["items"]:
                self._hear(sender, orjson.loads(item))

    def _hear(self, sender: str, item: list[Any]) -> None:
        hub, peer = self._hub, self._peers[sender]
        match item:
            case ["frame", [account, key], data, html, position, url]:
                hub.deliver((account, key), Frame(data, html, Position(*position), url))
            case ["watch", [account, key]]:
                peer.topics.add((account, key))
            case ["watching", topics]:
                peer.topics = {(account, key) for account, key in topics}
            case ["ask", [account, key], run_id, html, ticket]:
                peer.topics.add((account, key))
                if live := hub.live_reply(run_id, (account, key), html=html):
                    self._post(sender, "answer", ticket, live[0], [*live[1]])
            case ["answer", ticket, reply, position] if ticket in self._asked:
                if not self._asked[ticket].done():
                    self._asked[ticket].set_result((reply, Position(*position)))
            case ["changed", [account, key]]:
                hub.changed((account, key))
                self._on_poke()
            case ["poke"]:
                self._on_poke()
