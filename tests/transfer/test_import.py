import copy
import io
import json
import os

import pytest
from django.core.management import CommandError
from django.urls import set_script_prefix

from django_aiui.chat.models import Message, Session
from django_aiui.media.models import Attachment
from tests.harness.plays import play
from tests.harness.processes import until
from tests.harness.site import make_user
from tests.transfer.chats import (
    CHART,
    ODD,
    command,
    export,
    import_document,
    question,
    stored_files,
)


def test_an_export_imports_again_unchanged_for_another_user(site, talker, tmp_path):
    first, bob = export(talker, "json").content, site.client()
    assert "1 imported" in import_document(bob.user, first, tmp_path)
    assert export(bob, "json").content == first

    theirs = talker.history()[-1]["elements"][0]["url"]
    asked, *_, reply = bob.history()
    assert asked["content"] == ODD and bob.get(theirs).status_code == 404
    talker.delete("sessions/s")
    assert bob.get(reply["elements"][0]["url"]).content == CHART
    assert bob.get(reply["toolCalls"][2]["full_url"]).text == "row\n" * 300_000


def test_an_imported_chat_goes_on_with_its_branches(site, talker, tmp_path):
    bob = site.client()
    import_document(bob.user, export(talker, "json").content, tmp_path)
    assert bob.get("c/s").status_code == 200
    bob.post(f"api/chat/messages/{bob.history()[2]['siblings'][0]}/select").raise_for_status()
    assert bob.history()[-1]["error"] == "The model is away."
    assert bob.say("hello")["status"] == "completed"
    assert len(bob.history()) == 6


def test_an_export_imports_again_unchanged_under_another_prefix(talker, user, client, tmp_path):
    first = export(talker, "json").content
    client.force_login(user)
    set_script_prefix("/assistant/")
    try:
        import_document(user, first, tmp_path)
        again = client.get("/sessions/s/export?as=json").getvalue()
        call = client.get("/api/chat/history/s").json()["messages"][-1]["toolCalls"][0]
    finally:
        set_script_prefix("/")
    assert again == first
    assert call["result"]["data"][0]["b64_json"].startswith("/assistant/api/chat/media/")


def test_importing_twice_doubles_nothing(talker, user, tmp_path):
    document = export(talker, "json").content
    import_document(user, document, tmp_path)
    before = Message.objects.count(), stored_files()
    for owner in (user, talker.user):
        assert "0 imported, 1 already there" in import_document(owner, document, tmp_path)
    assert (Message.objects.count(), stored_files()) == before
    talker.say("more")
    assert "the file is newer" in import_document(user, export(talker, "json").content, tmp_path)


def test_another_session_with_the_same_id_is_left_alone(site, alice, tmp_path):
    bob = site.client()
    alice.say("from alice")
    bob.say("from bob")
    for _again in range(2):
        import_document(bob.user, export(alice, "json").content, tmp_path)
    titles = {each["id"] == "s": each["title"] for each in bob.get("sessions").json()["sessions"]}
    assert titles == {True: "from bob", False: "from alice"}
    assert Session.objects.count() == 3


def test_a_reply_that_was_live_comes_back_interrupted(site, alice, tmp_path):
    socket, bob = alice.socket(), site.client()
    socket.send("chat", content=play(question), session_id="s")
    socket.until("run_paused")
    document = until(lambda: (d := export(alice, "json").json())["messages"][1]["parts"][1:] and d)
    import_document(bob.user, document, tmp_path)
    reply = bob.history()[-1]
    assert (reply["status"], reply["content"]) == ("interrupted", "So far")
    assert reply["parts"][-1]["status"] == "expired"
    alice.post("api/chat/abort", json={"session_id": "s"})


def test_a_file_cannot_claim_anothers_file_and_is_cleaned(site, talker, tmp_path):
    document, bob = export(talker, "json").json(), site.client()
    theirs = talker.history()[-1]["elements"][0]
    reply = document["messages"][-1]
    reply["elements"][0] = theirs | {"preview_url": theirs["url"], "onerror": "x"}
    reply["comment"] = "a\0b\ud800"
    reply["toolCalls"][1]["result"] = {"n\0": float("nan")}
    document["session"] |= {"account": f"user:{talker.user.pk}", "user": talker.user.pk}
    import_document(bob.user, document, tmp_path)
    stored = bob.history()[-1]
    assert not stored["elements"][0].keys() & {"attachment_id", "preview_url", "onerror"}
    assert bob.get(stored["elements"][0]["url"]).status_code == 404
    assert (stored["comment"], stored["toolCalls"][1]["result"]) == ("ab\ufffd", {"n": None})
    assert theirs["attachment_id"] not in {
        str(row.pk) for row in Session.objects.get(user=bob.user).files.all()
    }


def test_files_that_were_lost_are_reported(talker, user, tmp_path):
    os.remove(Attachment.objects.get(filename="report.pdf").file.path)
    assert "does not hold: 1" in import_document(user, export(talker, "json").content, tmp_path)


def refusal(user, document, folder):
    before, errors = stored_files(), io.StringIO()
    with pytest.raises(CommandError, match="1 not imported"):
        import_document(user, document, folder, stderr=errors)
    assert not user.aiui_sessions.exists() and stored_files() == before
    return errors.getvalue()


def changed(document, path, value):
    document = holder = copy.deepcopy(document)
    *steps, last = [int(step) if step.isdigit() else step for step in path.split(".")]
    for step in steps:
        holder = holder[step]
    holder[last] = value
    return document


FAULTS = [
    ("format", "other", "“format”"),
    ("version", 2, "“version” is 2"),
    ("session.id", "../x", "session.id"),
    ("session.updated_at", "2999-01-01T00:00:00Z", "in the future"),
    ("files.0.data", "!!", "files[0]: The file's base64"),
    ("files.1.data", "YWJj", "sha256"),
    ("files.1.filename", "run.exe", "Executable"),
    ("files.1.id", 1, "an earlier file"),
    ("messages.0.attachments", [99], "no file 99"),
    ("messages.0.attachments", [3], "not an upload"),
    ("messages.1.parent", 6, "“parent”"),
    ("messages.2.shown", True, "one branch"),
    ("messages.5.id", 1, "an earlier message"),
    ("messages.5.role", "\x1b[2J", "messages[5].role"),
    ("messages.5.content", "Edited", "“content” differs"),
    ("messages.5.parts.0.id", 2**70, "“id” of its own"),
    ("messages.5.parts.0.type", "\x1b[2J", "\\x1b[2J"),
    ("messages.5.toolCalls", [], "tool call is missing"),
    ("messages.5.elements.4.url", "javascript:alert(1)", "must start with https://"),
]


def test_a_bad_file_names_its_cause_and_leaves_nothing(talker, user, tmp_path):
    whole = export(talker, "json")
    for path, value, cause in FAULTS:
        assert cause in refusal(user, changed(whole.json(), path, value), tmp_path), path
    for data, cause in [
        (whole.content[:5000], "not JSON"),
        (b"", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b'{"a": "\xe9"}', "not UTF-8"),
        (b"[]", "neither"),
    ]:
        assert cause in refusal(user, data, tmp_path)


def test_the_limits_of_live_content_hold(talker, user, tmp_path, settings):
    document = export(talker, "json").content
    settings.AIUI = {"LIMITS": {"stored_bytes": 100_000}}
    assert "reached their limit" in refusal(user, document, tmp_path)
    settings.AIUI = {"MAX_REPLY_CHARS": 100}
    assert "MAX_REPLY_CHARS" in refusal(user, document, tmp_path)


def test_one_bad_file_does_not_hold_up_a_folder(alice, tmp_path):
    alice.say("天気")
    document, bob = export(alice, "json").json(), make_user()
    (tmp_path / "a.json").write_text("{")
    (tmp_path / "._b.json").write_bytes(b"\0\5")
    (tmp_path / "b.JSON").write_text(json.dumps(document, indent=2, ensure_ascii=False), "utf-16")
    with pytest.raises(CommandError, match="1 imported, 0 already there, 1 not imported"):
        command("aiui_import", bob.username, tmp_path, stderr=io.StringIO())
    assert bob.aiui_sessions.get().title == "天気"


def test_a_wrong_user_or_path_is_named(user, tmp_path):
    for args, cause in [
        (["nobody", tmp_path], "no user whose username"),
        ([user.username, tmp_path], "no .json files"),
        ([user.username, tmp_path / "gone"], "No such file"),
    ]:
        with pytest.raises(CommandError, match=cause):
            command("aiui_import", *args)
