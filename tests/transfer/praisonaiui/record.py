"""Has PraisonAIUI write the session files beside this script again.

uv run --no-project --with aiui==0.3.148 --with praisonaiagents --with httpx record.py
"""

import base64
import os
import shutil
import struct
import tempfile
import zlib
from pathlib import Path

HERE = Path(__file__).resolve().parent


def png(colour):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 24, 16, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + bytes(colour) * 24) * 16)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


RED, BLUE, GREEN = png((200, 30, 30)), png((30, 30, 200)), png((30, 200, 30))
PROMPTS = ["Wetter in Zürich? 天気 🌦", "draw", "show"]


def provider():
    from praisonaiui.media_utils import build_media_extra, extract_media_elements
    from praisonaiui.provider import BaseProvider, RunEvent, RunEventType

    def call(name, args, result):
        about = {"name": name, "args": args, "tool_call_id": f"call_{name}"}
        yield RunEvent(type=RunEventType.TOOL_CALL_STARTED, **about)
        extra = build_media_extra(result)
        yield RunEvent(
            type=RunEventType.TOOL_CALL_COMPLETED, result=result, extra_data=extra, **about
        )

    def reply(message):
        if message == "draw":
            image = {"b64_json": base64.b64encode(RED).decode(), "revised_prompt": "A red flag"}
            yield from call("generate_image", {"prompt": "a flag"}, {"data": [image]})
            yield from call("plot", {}, f"data:image/png;base64,{base64.b64encode(BLUE).decode()}")
            text = "Two pictures."
        elif message == "show":
            for element in (
                {"type": "image", "url": "https://example.com/cat.png", "alt": "A cat"},
                {"type": "code", "content": "print('é')", "language": "python"},
                # Its bytes go to a temporary folder, and not into the session file.
                *extract_media_elements({"b64_json": base64.b64encode(GREEN).decode()}),
            ):
                yield BaseProvider.message_element_event(element)
            text = "Here."
        else:
            yield from call("get_weather", {"city": "Zürich"}, {"°C": 21.5, "wind": float("nan")})
            text = "**21,5 °C** – 晴れ ☀️"
        yield RunEvent(type=RunEventType.RUN_CONTENT, token=text)
        yield RunEvent(type=RunEventType.RUN_COMPLETED, content=text)

    class Scripted(BaseProvider):
        async def run(self, message, **context):
            for event in reply(message):
                yield event

    return Scripted()


def record(scratch):
    import praisonaiui
    from praisonaiui import server
    from praisonaiui.datastore import JSONFileDataStore
    from praisonaiui.datastore_sdk import SDKFileDataStore
    from starlette.testclient import TestClient

    praisonaiui.set_style("dashboard")
    praisonaiui.set_provider(provider())
    with TestClient(server.create_app()) as client:

        def by_socket(store, key):
            server.set_datastore(store)
            with client.websocket_connect("/api/chat/ws") as socket:
                for turn, content in enumerate(PROMPTS, 1):
                    socket.send_json({"type": "chat", "content": content, "session_id": key})
                    while socket.receive_json()["type"] != "run_completed":
                        pass
                    # It stores a reply only after it has announced the end.
                    while len(client.portal.call(store.get_messages, key)) < 2 * turn:
                        pass

        by_socket(JSONFileDataStore(scratch / "out"), "socket")
        for content in PROMPTS:
            client.post("/run", json={"message": content, "session_id": "sse"})
        by_socket(SDKFileDataStore(str(scratch / "out")), "sdk")
    for path in (scratch / "out").glob("*.json"):
        shutil.copy(path, HERE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HOME=folder, AIUI_DATA_DIR=folder, TMPDIR=folder)
        tempfile.tempdir = folder
        os.chdir(folder)
        record(Path(folder))
