"""Loopback stand-ins for Telegram and Slack, written from their API references.

Each delivers webhooks as its platform does, and refuses what its platform documents as an error.
"""

import hashlib
import hmac
import itertools
import json
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx

from django_aiui.chat.models import Message
from django_aiui.chat.store.history import read_message
from tests.harness.processes import until

numbers = itertools.count(1000)


def stored_reply(platform):
    """The newest reply to that platform, once there is one that has ended."""
    ended = Message.objects.filter(role="assistant", platform=platform, run__ended_at__isnull=False)
    return read_message(until(ended.order_by("created_at").last))


@dataclass
class Sent:
    """A message or a file from the bot. `fields` are the API call's."""

    fields: dict
    text: str = ""
    filename: str = ""
    data: bytes = b""
    buttons: dict = field(default_factory=dict)


@dataclass
class Delivery:
    body: bytes
    content_type: str = "application/json"


class Refused(Exception):
    pass


class StandIn:
    def __init__(self):
        self.sent, self.files, self.calls = [], {}, []
        self.faults = defaultdict(list)
        """By method, the HTTP statuses of its next calls. None lets a call through."""
        self._client = httpx.Client(timeout=60, trust_env=False)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
        self._client.close()

    def setting(self, owner, **more):
        """An entry of `BOTS`, which allows `ann` and `bob`."""
        return {
            "BACKEND": self.backend,
            "OWNER": owner if isinstance(owner, str) else owner.get_username(),
            "ALLOW": [self.ann, self.bob],
            "OPTIONS": {"token": self.token, "secret": self.secret, "api_url": self.url},
            **more,
        }

    def deliver(self, site, delivery, bot=None, headers=None):
        proof = self.proof(delivery.body) if headers is None else headers
        return self._client.post(
            f"{site.url}/bots/{bot or self.name}",
            content=delivery.body,
            headers={"Content-Type": delivery.content_type, **proof},
        )

    def write(self, site, text, bot=None, **options):
        """Deliver `message(text, **options)`, which the site must acknowledge."""
        self.deliver(site, self.message(text, **options), bot).raise_for_status()

    def wait_for(self, count):
        until(lambda: len(self.sent) >= count, timeout=60)
        return self.sent[:count]

    def texts(self, count):
        return [each.text for each in self.wait_for(count)]

    def times_of(self, method):
        return [at for name, at in self.calls if name == method]

    def fault_for(self, method):
        self.calls.append((method, time.monotonic()))
        return self.faults[method].pop(0) if self.faults[method] else None

    def keep(self, data):
        self.files[id := f"F{next(numbers)}"] = data
        return id


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, content, *headers = self.server.stand_in.answer(urlsplit(self.path).path, self)
        self.send_response(status)
        is_json = not isinstance(content, bytes)
        content = json.dumps(content).encode() if is_json else content
        self.send_header("Content-Type", "application/json" if is_json else "text/plain")
        self.send_header("Content-Length", str(len(content)))
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def fields(self):
        kind = self.headers.get("Content-Type", "")
        fields = dict(parse_qsl(urlsplit(self.path).query))
        if kind.startswith("application/json"):
            return fields | json.loads(self.body)
        if not kind.startswith("multipart/"):
            return fields | dict(parse_qsl(self.body.decode()))
        head = f"Content-Type: {kind}\r\n\r\n".encode()
        for part in message_from_bytes(head + self.body, policy=policy.HTTP).iter_parts():
            name, data = part["Content-Disposition"].params["name"], part.get_payload(decode=True)
            fields[name] = (part.get_filename(), data) if part.get_filename() else data.decode()
        return fields

    def handle(self):
        with suppress(ConnectionError):  # The site was killed.
            super().handle()

    def log_message(self, *args):
        pass


class TelegramServer(StandIn):
    name, backend = "telegram", "django_aiui.chat.bots.telegram.Telegram"
    token, secret = "4242:AAstand-in_token", "stand-in-webhook-secret"
    ann, bob, stranger = 111, 222, 999
    me = {"id": 4242, "is_bot": True, "first_name": "Shop", "username": "shop_bot"}
    send_method, download_method, upload_method = "sendMessage", "getFile", "sendDocument"

    def proof(self, body, secret=None):
        return {"X-Telegram-Bot-Api-Secret-Token": secret or self.secret}

    def _user(self, id):
        return {"id": id, "is_bot": False, "first_name": "Bob" if id == self.bob else "Ann"}

    def _message(self, chat):
        kind = "private" if chat > 0 else "supergroup"
        return {"message_id": next(numbers), "date": 1, "chat": {"id": chat, "type": kind}}

    def message(self, text, sender=None, *, group=False, files=(), kind="message", **fields):
        """`group` addresses the bot in one shared group. `files` are (name, bytes, size?)."""
        sender = sender or self.ann
        message = {**self._message(-100 if group else sender), "from": self._user(sender)}
        if text:
            message["caption" if files else "text"] = f"@shop_bot {text}" if group else text
        for name, data, *size in files:
            file = {"file_id": self.keep(data), "file_unique_id": "u", "file_name": name}
            message["document"] = {**file, "file_size": size[0] if size else len(data)}
        return Delivery(json.dumps({"update_id": next(numbers), kind: message | fields}).encode())

    def press(self, sent, label, sender=None):
        query = {
            "id": str(next(numbers)),
            "from": self._user(sender or self.ann),
            "chat_instance": "1",
            "message": self._message(int(sent.fields["chat_id"])),
            "data": sent.buttons[label],
        }
        return Delivery(json.dumps({"update_id": next(numbers), "callback_query": query}).encode())

    def answer(self, path, request):
        place, _slash, method = path.rpartition("/")
        if place == f"/file/bot{self.token}/documents":
            return 200, self.files[method]
        if place != f"/bot{self.token}":
            return 401, {"ok": False, "error_code": 401, "description": "Unauthorized"}
        status, description = self.fault_for(method), "Refused"
        if status == 502:
            return 502, f"A proxy could not reach {path}".encode()
        try:
            if not status:
                return 200, {"ok": True, "result": getattr(self, method)(request.fields())}
        except Refused as refusal:
            status, description = 400, f"Bad Request: {refusal}"
        more = {"parameters": {"retry_after": 1}} if status == 429 else {}
        return status, {"ok": False, "error_code": status, "description": description, **more}

    def getMe(self, fields):
        return self.me

    def sendChatAction(self, fields):
        return True

    def getFile(self, fields):
        id = fields["file_id"]
        return {"file_id": id, "file_unique_id": "u", "file_path": f"documents/{id}"}

    def sendMessage(self, fields):
        text, entities = fields.get("text", ""), json.loads(fields.get("entities", "[]"))
        units = len(text.encode("utf-16-le")) // 2
        if not text.strip() or units > 4096:
            raise Refused("message is empty or too long")
        if any(each["offset"] + each["length"] > units for each in entities):
            raise Refused("an entity ends after the text")
        rows = json.loads(fields.get("reply_markup", "{}")).get("inline_keyboard", [])
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        if any(len(data.encode()) > 64 for data in buttons.values()):
            raise Refused("BUTTON_DATA_INVALID")
        self.sent.append(Sent({**fields, "entities": entities[:100]}, text, buttons=buttons))
        return self._message(int(fields["chat_id"]))

    def sendDocument(self, fields):
        filename, data = fields.get("document") or fields["photo"]
        self.sent.append(Sent(fields, filename=filename, data=data))
        return self._message(int(fields["chat_id"]))

    sendPhoto = sendDocument


class SlackServer(StandIn):
    name, backend = "slack", "django_aiui.chat.bots.slack.Slack"
    token, secret = "xoxb-1-stand-in-token", "stand-in-signing-secret"
    ann, bob, stranger, me = "U0ANN", "U0BOB", "U0EVE", "U0BOT"
    send_method, download_method = "chat.postMessage", "files.info"
    upload_method = "files.getUploadURLExternal"

    def __init__(self):
        super().__init__()
        self.file_fields, self._names = {}, {}

    def proof(self, body, secret=None, age=0):
        now = str(int(time.time()) - age)
        signed = hmac.new((secret or self.secret).encode(), f"v0:{now}:".encode(), hashlib.sha256)
        signed.update(body)
        return {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={signed.hexdigest()}"}

    def message(self, text, sender=None, *, group=False, files=(), **fields):
        """`group` addresses the bot in one shared thread. `files` are (name, bytes, size?)."""
        sender = sender or self.ann
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        event = {"type": "message", "user": sender, "text": text, "ts": f"1.{next(numbers):06}"}
        if group:
            event.update(type="app_mention", channel="C1", thread_ts="1.000001")
            event["text"] = f"<@{self.me}> {text}"
        else:
            event.update(channel=f"D{sender}", channel_type="im")
        for name, data, *size in files:
            file = {"id": self.keep(data), "name": name, "size": size[0] if size else len(data)}
            event.update(subtype="file_share", files=[*event.get("files", []), file])
        return self.event(event | fields)

    def event(self, event):
        body = {
            "type": "event_callback",
            "team_id": "T1",
            "event_id": f"Ev{next(numbers)}",
            "authorizations": [{"team_id": "T1", "user_id": self.me, "is_bot": True}],
            "event": event,
        }
        return Delivery(json.dumps(body).encode())

    def press(self, sent, label, sender=None):
        thread = {key: value for key, value in sent.fields.items() if key == "thread_ts"}
        action = {"type": "button", "value": sent.buttons[label], "action_ts": f"2.{next(numbers)}"}
        payload = {
            "type": "block_actions",
            "user": {"id": sender or self.ann},
            "channel": {"id": sent.fields["channel"]},
            "message": {"ts": "2.000001", **thread},
            "actions": [action],
        }
        body = urlencode({"payload": json.dumps(payload)}).encode()
        return Delivery(body, "application/x-www-form-urlencoded")

    def answer(self, path, request):
        place, _slash, method = path.rpartition("/")
        status = self.fault_for(method)
        if place == "/upload":
            self.files[method] = request.body
            return 200, b"OK"
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return 200, {"ok": False, "error": "invalid_auth"}
        if place == "/files-pri":
            return 200, self.files[method]
        if status == 429:
            return 429, {"ok": False, "error": "ratelimited"}, ("Retry-After", "1")
        if status == 502:
            return 502, b"Bad Gateway"
        try:
            if status:
                raise Refused("missing_scope")
            return 200, {"ok": True, **getattr(self, method.replace(".", "_"))(request.fields())}
        except Refused as refusal:
            return 200, {"ok": False, "error": str(refusal)}

    def users_info(self, fields):
        return {"user": {"real_name": "Bob" if fields["user"] == self.bob else "Ann"}}

    def chat_postMessage(self, fields):
        rich, *actions = fields["blocks"]
        pieces = [piece["text"] for section in rich["elements"] for piece in section["elements"]]
        buttons = {b["text"]["text"]: b["value"] for each in actions for b in each["elements"]}
        if not (pieces and all(pieces)) or any(len(label) > 75 for label in buttons):
            raise Refused("invalid_blocks")
        self.sent.append(Sent(fields, "".join(pieces), buttons=buttons))
        return {"channel": fields["channel"], "ts": f"2.{next(numbers):06}"}

    def files_info(self, fields):
        id = fields["file"]
        file = {"id": id, "size": len(self.files[id]), "url_private": f"{self.url}/files-pri/{id}"}
        return {"file": file | self.file_fields}

    def files_getUploadURLExternal(self, fields):
        id = self.keep(b"")
        self._names[id] = fields["filename"]
        return {"file_id": id, "upload_url": f"{self.url}/upload/{id}"}

    def files_completeUploadExternal(self, fields):
        files = json.loads(fields["files"])
        for file in files:
            self.sent.append(Sent(fields, "", self._names[file["id"]], self.files[file["id"]]))
        return {"files": files}


PLATFORMS = [TelegramServer, SlackServer]
