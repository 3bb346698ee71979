"""What `run_turn` leaves out: Stop, edits and uploads."""

import asyncio
import json

from asgiref.sync import async_to_sync

from django_aiui.chat.owners import Owner
from django_aiui.chat.requests import Abort, Chat
from django_aiui.chat.runs.engine import engine
from django_aiui.chat.store.sessions import open_session
from django_aiui.chat.store.starts import RunRequest
from django_aiui.media.store import store_bytes


async def start(provider, user, content, **fields):
    chat = Chat(content=content, session_id="s", **fields)
    return (await engine().start(RunRequest(Owner.of_user(user), chat, provider=provider))).run_id


async def finish(user, run_id):
    reply = await engine().reply(Owner.of_user(user), run_id)
    await engine().finished(run_id)
    return reply


async def stop(user):
    await engine().stop(Owner.of_user(user), Abort(session_id="s"))


async def happens(event, seconds=60):
    return await asyncio.to_thread(event.wait, seconds)


@async_to_sync
async def edit(provider, user, reply, content):
    """Replace the message that `reply` answers."""
    return await finish(user, await start(provider, user, content, edit_of=reply.parent_id))


def upload(user, name, data):
    session = open_session(Owner.of_user(user), "s")
    return store_bytes(session.pk, data, name, uploaded=True).pk


def sent(request):
    """All that the model was told."""
    return json.dumps(request.messages, ensure_ascii=False)
