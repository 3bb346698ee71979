import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import SynchronousOnlyOperation
from django.db import connection, transaction
from django.db.transaction import TransactionManagementError

from django_aiui import Refusal, apost_message, arun_agent, post_message, run_agent
from django_aiui.chat.models import Message, Run, Session
from django_aiui.media.models import Attachment
from django_aiui.providers import RunEvent
from django_aiui.providers.context import current_run
from tests.api import plays
from tests.chat.plays import recall, script
from tests.harness.client import text_of
from tests.harness.plays import play
from tests.harness.processes import until
from tests.harness.site import PLAYER
from tests.media.samples import picture


@pytest.fixture(autouse=True)
def player(settings):
    settings.AIUI = {"PROVIDERS": PLAYER}


def in_thread(function, *args, **kwargs):
    def work():
        try:
            return function(*args, **kwargs)
        finally:
            connection.close()

    return ThreadPoolExecutor(1).submit(work)


def nobody(user):
    return False


def test_the_package_imports_before_django_is_set_up():
    code = "import sys, django_aiui; assert 'django.db' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_call_from_any_thread_or_a_coroutine_goes_on_with_the_session(user):
    first = run_agent(play(plays.rich), user=user)
    assert (first.status, first.content) == ("completed", "One moment. There are 4 🖊.")
    assert [element["type"] for element in first.elements] == ["image"]
    same = {"user": user, "session_id": first.session_id}
    assert in_thread(run_agent, script("Two"), **same).result().content == "Two"
    assert async_to_sync(arun_agent)(play(recall), **same).content.endswith("assistant:Two")


def test_a_repeated_client_id_runs_once(user):
    first, again = (run_agent(script(text), user=user, client_id="c") for text in "ab")
    assert first == again
    assert Run.objects.count() == 1


@pytest.mark.parametrize("call", [run_agent, async_to_sync(arun_agent)])
def test_inside_a_transaction_the_error_says_what_to_do(user, call):
    with transaction.atomic(), pytest.raises(TransactionManagementError, match="on_commit"):
        call("Hi", user=user)


def test_who_may_not_chat_is_refused(user, settings):
    with pytest.raises(Refusal, match="active user"):
        run_agent("Hi", user=AnonymousUser())
    with pytest.raises(TypeError, match="agent_name"):
        run_agent("Hi", user=user, agent_name="typo")
    settings.AIUI = {"CAN_CHAT": f"{__name__}.nobody"}
    with pytest.raises(Refusal, match="may not"):
        run_agent("Hi", user=user)
    assert not Session.objects.exists()


@pytest.mark.parametrize("option, value", [("unanswered", "deny"), ("provider", plays.Rich)])
def test_a_wrong_option_is_named_before_anything_runs(user, option, value):
    with pytest.raises((TypeError, ValueError), match=f"{option} must be"):
        run_agent("Hi", user=user, **{option: value})
    assert not Session.objects.exists()


async def test_on_the_event_loop_the_error_names_the_async_call(user, monkeypatch):
    monkeypatch.delenv("DJANGO_ALLOW_ASYNC_UNSAFE", raising=False)
    with pytest.raises(SynchronousOnlyOperation, match="arun_agent"):
        run_agent("Hi", user=user)


def test_an_async_on_frame_gets_every_frame(user):
    frames = []

    async def keep(frame):
        frames.append(frame)

    assert run_agent(play(plays.rich), user=user, on_frame=keep).content == text_of(frames)


@pytest.mark.parametrize(
    "options, content",
    [
        ({}, "Checking. False None"),
        ({"answers": None}, "Checking. False None"),
        ({"answers": ["Approve", "Red"]}, "Checking. True Red"),
        ({"unanswered": "stop"}, "Checking. "),
    ],
)
def test_questions_never_leave_a_job_hanging(user, options, content):
    assert run_agent(play(plays.asking), user=user, **options).content == content


def test_a_question_can_be_left_to_the_users_page(alice):
    socket = alice.socket()
    socket.subscribe()
    options = {"session_id": "s", "answers": ["Deny"], "unanswered": "wait"}
    job = in_thread(run_agent, play(plays.asking), user=alice.user, **options)
    asked = until(lambda: Message.objects.filter(run__question=4, status="paused").first())
    socket.send("ask_response", session_id="s", run_id=str(asked.pk), response="Blue")
    assert job.result(30).content == "Checking. False Blue"


async def test_the_run_outlives_a_caller_that_is_cancelled(user, tmp_path):
    message, speaking = play(plays.gated, gate=str(tmp_path / "gate")), asyncio.Event()
    options = {"user": user, "client_id": "c"}
    call = asyncio.create_task(arun_agent(message, on_frame=lambda _: speaking.set(), **options))
    await speaking.wait()
    call.cancel()
    (tmp_path / "gate").touch()
    assert (await arun_agent(message, **options)).content == "before after"


def test_a_posted_message_shows_in_an_open_page_and_in_the_agents_history(alice):
    socket = alice.socket(html=True)
    socket.subscribe()
    elements = [plays.IMAGE, {"type": "code", "content": "1 + 1", "language": "python"}]
    posted = post_message("Your **report**", user=alice.user, session_id="s", elements=elements)
    [shown] = socket.until("snapshot")[-1]["messages"]
    assert "<strong>report</strong>" in shown["html"]
    assert shown["elements"] == posted.elements
    assert alice.get(posted.elements[0]["url"]).content == picture()
    assert alice.say(play(recall))["content"] == "assistant:Your **report**"


def test_a_bad_element_is_named_and_nothing_is_stored(user):
    with pytest.raises(Refusal, match=r"elements\[1\]: .*URL"):
        post_message("Hi", user=user, elements=[plays.IMAGE, {"type": "pdf", "url": "ftp://x"}])
    assert not (Session.objects.exists() or Attachment.objects.exists())


def test_a_post_waits_for_the_live_run(alice, tmp_path):
    socket, same = alice.socket(), {"user": alice.user, "session_id": "s"}
    socket.send("chat", content=play(plays.gated, gate=str(tmp_path / "gate")), session_id="s")
    socket.until("run_content")
    with pytest.raises(Refusal, match="still answering"):
        post_message("Hasty", wait=0, **same)
    with transaction.atomic(), pytest.raises(Refusal, match="still answering"):
        post_message("Locking", **same)
    threading.Timer(0.5, (tmp_path / "gate").touch).start()
    async_to_sync(apost_message)("Patient", **same)
    assert [each["content"] for each in alice.history()[1:]] == ["before after", "Patient"]


async def post_to_itself():
    run = current_run.get()
    try:
        await apost_message("Hi", user=run.user, session_id=run.session_id)
    except Refusal as refusal:
        yield RunEvent.text(refusal.error)


def test_a_run_that_posts_into_its_own_session_does_not_wait_for_itself(user):
    assert "say()" in run_agent(play(post_to_itself), user=user).content


def test_a_hosts_view_runs_an_agent_that_an_open_page_watches(start_site):
    client = start_site(settings={"ROOT_URLCONF": "tests.api.prefixed_urls"}).client()
    client.url += "/portal/help"
    socket = client.socket()
    socket.subscribe()
    answer = client.get("summary", params={"q": play(plays.rich)})
    assert answer.text == text_of(socket.until_end()) == "One moment. There are 4 🖊."
