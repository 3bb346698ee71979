"""What the server's provider does in these tests."""

import asyncio
import base64
import io
from pathlib import Path

from PIL import Image

from django_aiui.providers import RunEvent
from django_aiui.providers.context import current_run


def png(size=(8, 8)):
    Image.new("RGB", size, "teal").save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


async def _opened(gate):
    while gate and not Path(gate).exists():
        await asyncio.sleep(0.02)


async def say(text, gate=None, times=1):
    """`gate` is a path that must exist first."""
    await _opened(gate)
    yield RunEvent.text(text * times)


async def stall(text):
    yield RunEvent.text(text)
    await asyncio.Event().wait()


async def fail():
    yield RunEvent.text("So far")
    raise RuntimeError("a secret of the host")


async def show(link):
    yield RunEvent.text("Here.")
    for kind, name, data in (("image", "plot.png", png()), ("file", "Größen.csv", b"a,b\n1,2\n")):
        url = f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"
        yield RunEvent.element({"type": kind, "name": name, "url": url})
    yield RunEvent.element({"type": "video", "name": "Film", "url": link})
    yield RunEvent.element({"type": "code", "content": "x = 1", "language": "python"})


async def describe_run():
    run = current_run.get()
    may = run.user.has_perm("auth.view_user")
    yield RunEvent.text(f"{run.user} {may} {run.page['sender']} {len(run.history)}")


async def list_files():
    files = current_run.get().attachments
    yield RunEvent.text(", ".join([f"{f.filename} {f.kind} {len(await f.read())}" for f in files]))


async def ask(options=(), gate=None):
    yield RunEvent.text("One thing.")
    await _opened(gate)
    answer = await current_run.get().channel.ask("Which size?", options)
    yield RunEvent.text(f"\n\nGot {answer}")


async def refund(times=1):
    for number in range(times):
        yield RunEvent.tool_started("refund", {"order": number}, tool_call_id=f"c{number}")
        allowed = await current_run.get().channel.approve(f"c{number}")
        yield RunEvent.text(f"Allowed: {allowed}")
