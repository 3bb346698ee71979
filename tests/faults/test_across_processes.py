"""What one process does with a run that another owns."""

import json
from base64 import b64encode
from itertools import count as numbers

import pytest

from django_aiui.providers import RunEvent
from tests.chat.plays import completed, count, counted, hang, script
from tests.chat.test_questions import colour
from tests.faults.plays import Counting, Tab, begin, noise
from tests.harness.client import of_type, text_of
from tests.harness.deployment import at_once
from tests.harness.plays import play
from tests.harness.processes import until
from tests.media.test_serving import s3_server  # noqa: F401


def test_a_run_is_followed_joined_and_resumed_from_another_process(deployment, tmp_path):
    (on_a, on_b), run = deployment.person(), Counting(tmp_path)
    early, leaver = Tab(on_b), Tab(on_b)
    begin(on_a, run.message)
    leaver.until_text("10 ")
    leaver.socket.close()
    late = Tab(on_b)
    assert late.reply["status"] == "running"
    late.until_text(f"{run.reached + 10} ")
    run.finish()
    for tab in (early, late):
        assert tab.until_end()["content"] == run.text
        assert tab.messages == on_b.history()


@pytest.mark.parametrize("layer", ["pubsub", "core"])
def test_with_redis_every_frame_crosses_as_it_is(deployments, layer):
    on_a, on_b = deployments[layer].person()
    tabs = [client.socket(html=html) for html in (False, True) for client in (on_a, on_b)]

    def same_frames(session_id):
        for socket in tabs:
            socket.subscribe(session_id)
        begin(on_a, play(count, to=30), session_id)
        seen = [socket.until_end() for socket in tabs]
        assert text_of(seen[0]) == counted(30)
        assert all("html" in frame for frame in seen[2])
        return seen[0] == seen[1] and seen[2] == seen[3]

    # A machine that is busy enough may mend a watcher by snapshot, but not every time.
    assert any(same_frames(session_id) for session_id in "stuvw")


def test_a_page_that_joins_mid_run_ends_as_a_reload_shows_it(deployment, tmp_path, open_page):
    from tests.page.chat import ended, expect, replies, shape

    (on_a, on_b), run = deployment.person(), Counting(tmp_path)
    begin(on_a, run.message)
    run.wait_for(5)
    page = open_page(on_b, "/c/s")
    expect(replies(page)).to_contain_text(f" {run.reached + 20} ")
    run.finish()
    expect(ended(replies(page))).to_contain_text(run.text)
    live = shape(page)
    page.reload()
    expect(replies(page)).to_contain_text(run.text)
    assert (shape(page), page.problems) == (live, [])


@pytest.mark.parametrize("via", ["socket", "rest"])
def test_a_run_is_stopped_from_another_process(deployment, tmp_path, via):
    (on_a, on_b), run = deployment.person(), Counting(tmp_path)
    run_id = begin(on_a, run.message)
    tabs = [Tab(on_a), Tab(on_b)]
    tabs[1].until_text()
    if via == "socket":
        tabs[1].socket.send("chat_abort", session_id="s")
    else:
        assert on_b.post("api/chat/abort", json={"run_id": run_id}).json()["status"] == "aborted"
    for tab in tabs:
        reply = tab.until_end()
        assert (reply["status"], reply["content"]) == ("cancelled", run.text)
    assert on_b.say(script("Next"))["status"] == "completed"


def test_a_question_is_answered_once_from_whichever_process(deployment):
    on_a, on_b = deployment.person()
    run_id = begin(on_a, play(colour))
    tab = Tab(on_b)
    tab.until_status("paused")

    def answer(client):
        body = {"session_id": "s", "run_id": run_id, "response": client.url}
        return client.post("api/chat/answer", json=body)

    won, lost = sorted(at_once(answer, (on_a, on_b)), key=lambda each: each.status_code)
    assert (won.status_code, lost.json()["code"]) == (200, "not_paused")
    said = f"You said {json.loads(won.request.content)['response']}"
    assert won.json()["message"]["content"] == tab.until_end()["content"] == said


def test_two_sends_at_once_make_one_run_and_one_busy(deployment):
    clients = deployment.person()
    for session_id in "ssttuu":  # A session that is new, and then one that is there.
        body = {"content": play(hang), "session_id": session_id, "wait": False}
        answers = at_once(lambda c, body=body: c.post("api/chat/send", json=body).json(), clients)
        assert sorted(each.get("code", "run") for each in answers) == ["busy", "run"]
        clients[0].post("api/chat/abort", json={"session_id": session_id})
        until(lambda id=session_id: clients[0].history(id)[-1]["status"] == "cancelled")
    assert [len(clients[1].history(session_id)) for session_id in "stu"] == [4, 4, 4]


def test_a_send_that_is_repeated_to_another_process_runs_once(deployment):
    clients = deployment.person()
    one, two = at_once(lambda c: c.say(play(count, to=20), client_id="c1"), clients)
    assert one == two
    assert len(clients[0].history()) == 2


def test_limits_count_across_processes(deployment):
    limits = {"LIMITS": {"live_runs": 2, "messages_per_minute": 5}}
    on_a, strict = deployment.person(deployment.a, deployment.add_site(limits))

    def refusal():
        return strict.post("api/chat/send", json={"content": script("Hi")}).json().get("code")

    runs = [begin(on_a, play(hang), session_id) for session_id in "st"]
    assert refusal() == "too_many_runs"
    for run_id in runs:
        on_a.post("api/chat/abort", json={"run_id": run_id})

    def over_the_rate():
        for _ in range(5):
            on_a.say(script("Hi"))
        return refusal() == "rate_limited"

    assert over_the_rate() or over_the_rate()  # A new minute may begin once.


async def draw_for_ever():
    for number in numbers():
        yield RunEvent.tool_started("draw", {"number": number})
        picture = b64encode(noise(8, number)).decode()
        yield RunEvent.tool_completed("draw", {"data": [{"b64_json": picture}]})
        async for event in count(1, pause=0.005):
            yield event


@pytest.mark.parametrize("via", ["rest", "admin"])
def test_a_session_that_is_deleted_mid_run_leaves_nothing(deployment, via):
    on_a, on_b = deployment.person()
    tables = ["chat_session", "chat_message", "chat_run", "chat_toolcall", "chat_element"]
    counts = ", ".join(f"(SELECT count(*) FROM aiui_{t})" for t in [*tables, "media_attachment"])
    before = deployment.sql(f"SELECT {counts}"), deployment.files()
    begin(on_a, play(draw_for_ever), via)
    tabs = [Tab(on_a, via), Tab(on_b, via)]
    tabs[1].until(lambda reply: reply["elements"])
    assert deployment.files() > before[1]
    if via == "rest":
        assert on_b.delete(f"sessions/{via}").status_code == 204
    else:
        [(pk,)] = deployment.sql(f"SELECT id FROM aiui_chat_session WHERE key = '{via}'")
        admin = deployment.b.client_of(deployment.admin)
        deleted = admin.post(f"admin/aiui_chat/session/{pk}/delete/", data={"post": "yes"})
        assert deleted.status_code == 302
    for tab in tabs:
        assert len(of_type(tab.socket.until("session_deleted"), "run_cancelled")) == 1
    until(lambda: (deployment.sql(f"SELECT {counts}"), deployment.files()) == before)
    assert on_b.say(script("Anew"), "again")["content"] == "Anew"


def test_processes_share_files_through_s3(deployments, s3_server):  # noqa: F811
    deployment = deployments["pubsub"]
    bucket = {
        "AIUI_S3_BUCKET": s3_server["bucket_name"],
        "AWS_ENDPOINT_URL": s3_server["endpoint_url"],
        "AWS_DEFAULT_REGION": s3_server["region_name"],
        "AWS_ACCESS_KEY_ID": s3_server["access_key"],
        "AWS_SECRET_ACCESS_KEY": s3_server["secret_key"],
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    sites = at_once(lambda _: deployment.new_site(env=bucket).start(), "ab")
    (one, two), on_disk = deployment.person(*sites), deployment.files()
    image = {"data": [{"b64_json": b64encode(noise(8)).decode()}]}
    [element] = one.say(script(completed("draw", image)))["elements"]
    assert two.get(element["url"]).content == noise(8)
    assert deployment.files() == on_disk


JOB = """
import django, sys
django.setup()
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.auth.models import User
from django_aiui import run_agent
from django_aiui.testing import ScriptedProvider

user = User.objects.get(pk=SessionStore(sys.argv[1])["_auth_user_id"])
for number in range(30):
    run_agent("Hi", user=user, session_id="s", provider=ScriptedProvider([f"Turn {number}"]))
"""


def test_a_job_that_runs_agents_is_watched_and_exits(deployments):
    deployment = deployments["pubsub"]
    tab = Tab(client := deployment.person()[0])
    deployment.python("-c", JOB, client.session_key)
    tab.until(lambda reply: (reply["content"], reply["status"]) == ("Turn 29", "completed"))


def test_a_logout_in_one_process_closes_the_socket_in_another(deployment):
    on_a, on_b = deployment.person()
    socket = on_b.socket()
    on_a.post("accounts/logout/")
    assert socket.receive()["code"] == "unauthenticated"
