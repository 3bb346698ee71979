import json
import re

import pytest

from django_aiui.chat.models import ApiToken
from tests.api.npm_client import HERE
from tests.docs.examples import example
from tests.docs.shell import Shell
from tests.harness.client import FRAME, text_of
from tests.harness.processes import program

SITE = "http://127.0.0.1:8000"


def test_a_token_is_issued_used_and_revoked(shell, site, admin_user):
    printed = shell.run(example("docs/protocol.md", "aiui_token", {SITE: site.url}))
    answer, _ = json.JSONDecoder().raw_decode(printed)
    assert "42" in answer["message"]["content"]
    assert not ApiToken.objects.exists()


def test_the_frame_starts_a_run(alice):
    socket = alice.socket()
    socket.connection.send(example("docs/protocol.md", '{"type": "chat"'))
    frames = socket.until_end()
    assert (frames[0]["session_id"], frames[0]["client_id"]) == ("my-session", "first")
    assert "42" in text_of(frames)


def test_the_stream_looks_as_shown(shell, site):
    curl = example("docs/protocol.md", "curl -N", {SITE: site.url})
    stream = shell.run(curl, TOKEN=site.client(token=True).secret)

    # A short run has no keep-alive, and the page leaves out the frames in its place.
    shown = example("docs/protocol.md", "data: {", {": keep-alive\n\n": "<frames>"})
    pattern = re.escape(shown).replace("…", ".+").replace("<frames>", "(?s:.*)")
    assert re.fullmatch(pattern + "\n", stream), stream
    _, *frames, _ = map(json.loads, re.findall("^data: (.*)", stream, re.MULTILINE))
    assert "42" in text_of(map(FRAME.validate_python, frames))


def test_the_ag_ui_client_gets_its_answer(site):
    program("node")
    if not (HERE / "node_modules").is_dir():
        pytest.skip("run `npm install --no-package-lock` in tests/api")
    script = example("docs/protocol.md", "HttpAgent", {SITE: site.url})
    node = Shell(HERE, {"TOKEN": site.client(token=True).secret})
    assert "42" in node.run("node --input-type=module", typed=script)
