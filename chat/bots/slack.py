"""Slack, by its Events API. Needs the `slack` extra."""

import asyncio
import html
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse, JsonResponse
from slack_sdk.errors import SlackApiError, SlackRequestError
from slack_sdk.signature import SignatureVerifier
from slack_sdk.web.async_client import AsyncWebClient

from django_aiui.chat.bots.platform import File, Incoming, Platform, PlatformError, TryAgain
from django_aiui.chat.bots.posts import Post, Span
from django_aiui.media.limits import check_size
from django_aiui.providers.connections import session

USER_SUBTYPES = (None, "file_share", "thread_broadcast", "me_message")
OUTAGES = ("internal_error", "fatal_error", "service_unavailable", "request_timeout", "ratelimited")
TIMEOUT, FILE_TIMEOUT = 30, 300

_MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")


class Slack(Platform):
    name = "slack"
    sender_pattern = r"[UW][A-Z0-9]+"
    post_length = 3000

    def __init__(self, token: str, secret: str, api_url: str = "https://slack.com/api") -> None:
        self._token, secret = str(token or "").strip(), str(secret or "").strip()
        if not re.fullmatch(r"xoxb-[\w-]+", self._token, re.A):
            raise ImproperlyConfigured("token must be the bot's token, which starts with xoxb-.")
        if len(secret) < 16:
            raise ImproperlyConfigured("secret must be the app's signing secret.")
        self._verifier = SignatureVerifier(secret)
        self._api_url = api_url
        self._names: dict[str, str] = {}

    def verify(self, request: HttpRequest) -> bool:
        """The signature covers a timestamp, which may be five minutes off."""
        try:
            return self._verifier.is_valid_request(request.body, dict(request.headers))
        except (ValueError, TypeError, OverflowError):
            return False

    async def read(self, request: HttpRequest) -> Incoming | HttpResponse | None:
        if request.content_type == "application/x-www-form-urlencoded":
            return _press(json.loads(request.POST.get("payload", "{}")))
        body = json.loads(request.body)
        if body["type"] == "url_verification":
            return JsonResponse({"challenge": body["challenge"]})
        return _message(body) if body["type"] == "event_callback" else None

    @asynccontextmanager
    async def _api(self, timeout: int = TIMEOUT) -> AsyncIterator[AsyncWebClient]:
        try:
            async with asyncio.timeout(timeout):
                yield AsyncWebClient(
                    self._token, self._api_url, session=await session(), retry_handlers=[]
                )
        except SlackApiError as failure:
            raise _translated(failure.response) from None
        except (aiohttp.ClientError, TimeoutError, SlackRequestError) as failure:
            raise TryAgain(f"Slack: {type(failure).__name__}") from None

    async def send(self, to: Incoming, post: Post) -> None:
        async with self._api() as api:
            await api.chat_postMessage(
                **_destination(to),
                blocks=_blocks(post),
                # For notifications and screen readers. This one is read as markup.
                text=html.escape(post.text, quote=False),
                mrkdwn=False,
                parse="none",
                link_names=False,
                unfurl_links=False,
                unfurl_media=False,
            )

    async def upload(self, to: Incoming, name: str, content_type: str, data: bytes) -> None:
        async with self._api(FILE_TIMEOUT) as api:
            await api.files_upload_v2(**_destination(to), filename=name, file=data)

    async def download(self, file: File) -> bytes:
        async with self._api(FILE_TIMEOUT) as api:
            # An event from a shared channel gives only the id.
            info = (await api.files_info(file=file.id))["file"]
            check_size(info.get("size", 0), self.download_bytes)
            url = info.get("url_private", "")
            if info.get("is_external") or not self._is_slack(url):
                raise PlatformError("The file is not kept by Slack, so it must not get the token.")
            headers = {"Authorization": f"Bearer {self._token}"}
            async with (await session()).get(url, headers=headers, allow_redirects=False) as answer:
                if answer.status != 200:
                    raise _translated(answer)
                return await answer.read()

    def _is_slack(self, url: str) -> bool:
        given, own = urlsplit(url), urlsplit(self._api_url)
        return given.scheme == own.scheme and f".{given.netloc}".endswith(f".{own.netloc}")

    async def name_of(self, message: Incoming) -> str:
        if message.sender not in self._names:
            async with self._api(timeout=5) as api:
                user = (await api.users_info(user=message.sender))["user"]
            self._names[message.sender] = user.get("real_name") or user.get("name", "")
        return self._names[message.sender]


def _translated(response: Any) -> PlatformError:
    """From the SDK's response, or from aiohttp's, which it hands on when the body is broken."""
    status = getattr(response, "status_code", None) or response.status
    data = getattr(response, "data", None)
    code = data.get("error") if isinstance(data, dict) else None
    reason = f"Slack: {code or status}"
    if status == 429:
        after = {key.lower(): value for key, value in response.headers.items()}.get("retry-after")
        return TryAgain(reason, int(after) if after and after.isdecimal() else None)
    return TryAgain(reason) if status >= 500 or code in OUTAGES else PlatformError(reason)


def _conversation(channel: str, thread: str) -> dict[str, Any]:
    """A direct chat is one conversation. In a channel, each thread is one."""
    conversation = channel if channel.startswith("D") else f"{channel}:{thread}"
    return {"conversation": conversation, "address": {"channel": channel, "thread": thread}}


def _destination(to: Incoming) -> dict[str, Any]:
    return {"channel": to.address["channel"], "thread_ts": to.address["thread"] or None}


def _message(body: dict[str, Any]) -> Incoming | None:
    event = body["event"]
    own = [each["user_id"] for each in body.get("authorizations", ()) if each.get("is_bot")]
    if (
        event["type"] not in ("message", "app_mention")
        or event.get("subtype") not in USER_SUBTYPES
        or event.get("bot_id")
        or event.get("edited")
        or event.get("user") in (None, *own)
    ):
        return None
    channel, text = event["channel"], event.get("text") or ""
    direct = channel.startswith("D")
    mentioned = event["type"] == "app_mention" or any(f"<@{user}>" in text for user in own)
    if not (direct or mentioned or "thread_ts" in event):
        return None
    for user in own:
        text = re.sub(rf"<@{re.escape(user)}(?:\|[^<>]*)?>[,:]? ?", "", text)
    return Incoming(
        id=event["ts"],  # Not the event's id: a mention comes as two events.
        sender=event["user"],
        text=html.unescape(_MARKUP.sub(_as_typed, text)).strip(),
        files=[
            File(f["id"], f.get("name") or "", f.get("size", 0)) for f in event.get("files", ())
        ],
        addressed=direct or mentioned,
        **_conversation(channel, event.get("thread_ts") or ("" if direct else event["ts"])),
    )


def _as_typed(markup: re.Match[str]) -> str:
    target, label = markup[1], markup[2]
    if target.startswith(("@", "#")):
        return target[0] + (label or target[1:])
    if target.startswith("!"):
        return label or f"@{target[1:]}"
    if label and not target.endswith(label):
        return f"{label} ({target})"
    return label or target


def _press(payload: dict[str, Any]) -> Incoming | None:
    if payload.get("type") != "block_actions" or "value" not in payload["actions"][0]:
        return None
    action = payload["actions"][0]
    return Incoming(
        id=f"press:{action['action_ts']}",
        sender=payload["user"]["id"],
        pressed=action["value"],
        **_conversation(payload["channel"]["id"], payload["message"].get("thread_ts", "")),
    )


def _blocks(post: Post) -> list[dict[str, Any]]:
    """Rich text, in which Slack reads no markup."""
    sections = []
    for is_block, run in groupby(post.spans, lambda span: "block" in span.styles):
        kind = "rich_text_preformatted" if is_block else "rich_text_section"
        sections.append({"type": kind, "elements": [_element(span) for span in run]})
    blocks = [{"type": "rich_text", "elements": sections}]
    buttons = [
        {
            "type": "button",
            "action_id": f"answer-{index}",
            "text": {"type": "plain_text", "text": button.label},
            "value": button.value,
        }
        for index, button in enumerate(post.buttons)
    ]
    return [*blocks, {"type": "actions", "elements": buttons}] if buttons else blocks


def _element(span: Span) -> dict[str, Any]:
    if span.url:
        return {"type": "link", "url": span.url, "text": span.text}
    style = dict.fromkeys(sorted(span.styles - {"block"}), True)
    return {"type": "text", "text": span.text, **({"style": style} if style else {})}
