"""One person's REST client and sockets."""

import json
from socket import SHUT_RDWR

import httpx
from django.test import Client as DjangoClient
from pydantic import TypeAdapter
from websockets.sync.client import connect

from django_aiui.chat.live.frames import END_TYPES
from django_aiui.chat.messages.protocol import ServerFrame
from django_aiui.chat.models import ApiToken

CSRF = "c" * 32
FRAME = TypeAdapter(ServerFrame)


def text_of(frames):
    return "".join(frame["token"] for frame in frames if frame["type"] == "run_content")


def of_type(frames, type):
    return [frame for frame in frames if frame["type"] == type]


class Socket:
    """Every frame that it receives is checked against the protocol's types."""

    def __init__(self, url, headers, **options):
        options = {"max_size": 2**20, "open_timeout": 30, "close_timeout": 0.2, **options}
        self.connection = connect(
            url, additional_headers=headers, proxy=None, **options
        ).__enter__()

    def send(self, type, **fields):
        self.connection.send(json.dumps({"type": type, **fields}))

    def receive(self, timeout=30):
        frame = json.loads(self.connection.recv(timeout))
        FRAME.validate_python(frame)
        return frame

    def until(self, *wanted, timeout=30):
        """The frames up to and with the first of a wanted type, or that a function wants."""
        frames = []
        while True:
            frames.append(frame := self.receive(timeout))
            if any(want(frame) if callable(want) else want == frame["type"] for want in wanted):
                return frames

    def until_end(self, timeout=30):
        return self.until(*END_TYPES, "error", timeout=timeout)

    def chat(self, content, session_id="s", **fields):
        """Send a message, and give every frame of its run."""
        self.send("chat", content=content, session_id=session_id, **fields)
        return self.until_end()

    def subscribe(self, session_id="s"):
        self.send("subscribe", session_id=session_id)
        return self.until("snapshot")[-1]

    def drop(self):
        """Vanish, with no closing handshake."""
        self.connection.socket.shutdown(SHUT_RDWR)

    def close(self):
        self.connection.close()


class Client(httpx.Client):
    """Paths are relative to the site, as in `client.get("sessions")`."""

    def __init__(self, url, user, *, token=False):
        self.user, self.url, self._sockets = user, url, []
        self.session_key = None
        headers = {"Origin": "/".join(url.split("/")[:3]), "X-CSRFToken": CSRF}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)
        self.cookies.set("csrftoken", CSRF, "127.0.0.1")
        if token:
            self.token, self.secret = ApiToken.issue(user)
            self.headers = {"Authorization": f"Bearer {self.secret}"}
        elif user:
            browser = DjangoClient()
            browser.force_login(user)
            self.use_login(browser.cookies["sessionid"].value)

    def use_login(self, session_key):
        self.session_key = session_key
        self.cookies.set("sessionid", session_key, "127.0.0.1")

    def socket(self, *, html=False, headers=None, **options):
        sent = {
            name: self.headers[name] for name in ("Origin", "Authorization") if name in self.headers
        }
        sent["Cookie"] = "; ".join(f"{c.name}={c.value}" for c in self.cookies.jar)
        sent = {name: value for name, value in (sent | (headers or {})).items() if value}
        url = self.url.replace("http", "ws", 1) + "/api/chat/ws" + ("?html=1" if html else "")
        self._sockets.append(Socket(url, sent, **options))
        return self._sockets[-1]

    def say(self, content, session_id="s", **fields):
        """Send a message over REST, and give the reply."""
        body = {"content": content, "session_id": session_id, **fields}
        return self.post("api/chat/send", json=body).raise_for_status().json()["message"]

    def history(self, session_id="s", **params):
        answer = self.get(f"api/chat/history/{session_id}", params=params)
        return answer.raise_for_status().json()["messages"]

    def close(self):
        for socket in self._sockets:
            socket.close()
        super().close()
