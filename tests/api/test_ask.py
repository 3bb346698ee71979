import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from django_aiui.chat.models import Message
from tests.api import plays
from tests.api.commands import command, finished
from tests.chat.plays import hang, script, started
from tests.harness.plays import play


@pytest.fixture
def ask(user):
    return ("ask", "--user", user.username)


def test_it_works_in_an_empty_folder(tmp_path):
    ours = ("AIUI_", "DJANGO_", "DATABASE_", "REDIS_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    words = [Path(sys.executable).with_name("django-aiui"), "ask", "--folder=.", "Chart: A 1, B 2"]
    done = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
    assert "the total is **3**" in done.stdout
    *_, step, result, image = done.stderr.splitlines()
    assert step.startswith("[1] ") and result == "[1] done: 1 image"
    assert image.endswith(".png") and Image.open(image.removeprefix("image: ")).format == "PNG"


def test_no_control_character_of_a_model_reaches_the_terminal(site, ask):
    title = "\x1b]0;owned\x07\x9b2J\r"
    error = {"type": "run_error", "error": f"Sorry{title}"}
    done = finished(site, *ask, script(f"A\tB{title}", started("find", {"query": title}), error))
    assert done.stdout == "A\tB]0;owned2J\n"
    assert "Sorry]0;owned" in done.stderr
    assert not set(done.stderr) & set("\x1b\x07\x9b")
    assert done.returncode == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_piped_file_is_read_however_it_was_saved(site, ask, tmp_path, encoding):
    text = "Résumé of the café's orders: crème brûlée, 4 € each"
    (tmp_path / "saved").write_text(text, encoding)
    with (tmp_path / "saved").open() as saved:
        assert finished(site, *ask, "-", stdin=saved).returncode == 0
    assert Message.objects.get(role="user").content == text


def test_a_character_that_the_output_lacks_does_not_stop_the_reply(site, ask):
    done = finished(site, *ask, script("A 🖊", " pen"), env={"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stdout) == (0, "A \\U0001f58a pen\n")


def test_ctrl_c_keeps_the_text(site, ask):
    def listen():  # A test run in the background would pass on that it ignores the signal.
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with command(site, *ask, play(hang, events=["Half\n"]), preexec_fn=listen) as process:
        assert process.stdout.readline() == "Half\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
    reply = Message.objects.get(role="assistant")
    assert (reply.status, reply.content) == ("cancelled", "Half\n")


def test_questions_are_answered_at_a_terminal_and_declined_without_one(site, ask):
    assert finished(site, *ask, play(plays.asking)).stdout.endswith("False None\n")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\nBlue\n")
    done = finished(site, *ask, play(plays.asking), stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert done.stdout.endswith("True Blue\n")
    assert "'order': 7" in done.stderr
