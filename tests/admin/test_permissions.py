import pytest

from django_aiui.chat.models import Agent, ApiToken, Message, Meter, Session
from django_aiui.media.models import Attachment
from tests.admin.scenes import CHAT, GALLERY, eventful, long_session, talk, transcript_url


@pytest.fixture
def reply(user):
    return eventful(user)


def pages_of(reply):
    """Each page, by the permission that opens it."""
    agent, token = Agent.objects.create(name="a"), ApiToken.issue(reply.session.user)[0]
    rows = {
        "session": reply.session,
        "message": reply,
        "run": reply.run,
        "toolcall": reply.tool_calls.first(),
        "element": reply.elements.first(),
        "agent": agent,
        "apitoken": token,
    }
    pages = {
        f"view_{name}": [f"{CHAT}/{name}/", f"{CHAT}/{name}/{row.pk}/change/"]
        for name, row in rows.items()
    }
    file = reply.files.get()
    pages["view_session"].append(f"{CHAT}/session/{reply.session_id}/live/")
    pages["view_usage"] = [f"{CHAT}/usage/", f"{CHAT}/usage/?csv=user"]
    pages["view_run"] += pages["view_usage"]
    pages["aiui_media.view_attachment"] = [GALLERY, f"{GALLERY}{file.pk}/change/", file.url]
    return pages


def test_each_permission_opens_its_own_pages_and_no_others(staff, reply):
    pages = pages_of(reply)
    every = {url for urls in pages.values() for url in urls}
    for permission, urls in pages.items():
        client = staff(permission)
        answers = {url: client.get(url).status_code for url in every}
        assert {url for url, status in answers.items() if status == 200} == set(urls)
        assert set(answers.values()) <= {200, 403, 404}


def test_the_sessions_own_user_is_kept_out(client, reply):
    client.force_login(reply.session.user)
    base = f"{CHAT}/session/{reply.session_id}"
    for answer in (client.get(f"{base}/live/"), client.post(f"{base}/stop/")):
        assert answer.url.startswith("/admin/login/")


def test_error_detail_needs_the_permission_of_its_row(staff, reply):
    def seen(*more):
        page = staff("view_session", *more).get(transcript_url(reply.session)).text
        return [text for text in ("the chart", "secret-dsn", "Gateway said 402") if text in page]

    assert seen() == ["the chart"]
    assert seen("view_run") == ["the chart", "secret-dsn"]
    assert seen("view_toolcall") == ["the chart", "Gateway said 402"]


def test_not_even_a_superuser_rewrites_a_conversation(root, reply):
    rows = [reply, reply.run, reply.tool_calls.first(), reply.elements.first(), reply.files.get()]
    for row in [*rows, reply.session]:
        base = f"/admin/{row._meta.app_label}/{row._meta.model_name}"
        assert root.get(f"{base}/add/").status_code == 403
        assert root.post(f"{base}/{row.pk}/change/", {"content": "x"}).status_code == 403
        if row != reply.session:
            assert root.post(f"{base}/{row.pk}/delete/", {"post": "yes"}).status_code == 403


def test_a_session_is_deleted_whole_with_one_permission(staff, reply, user):
    kept, stored = talk(user).session, reply.files.get().file
    url = f"{CHAT}/session/{reply.session_id}/delete/"
    assert staff("view_session").post(url, {"post": "yes"}).status_code == 403
    client = staff("view_session", "delete_session")
    page = client.get(url).text
    assert all(line in page for line in ("Messages: 2", "Tool calls: 2", "Attachments: 1"))
    client.post(url, {"post": "yes"})
    assert {row.session for row in Message.objects.all()} == {kept}
    assert not stored.storage.exists(stored.name)


def test_chosen_sessions_are_deleted_without_listing_their_messages(staff, user):
    sessions = [long_session(user, length) for length in (600, 2, 4)]
    client = staff("view_session", "delete_session")
    chosen = {"action": "delete_selected", "_selected_action": [s.pk for s in sessions[:2]]}
    page = client.post(f"{CHAT}/session/", chosen).text
    assert "Messages: 602" in page
    assert "Line 1." not in page
    client.post(f"{CHAT}/session/", {**chosen, "post": "yes"})
    assert list(Session.objects.all()) == sessions[2:]


def test_deleting_a_user_counts_their_sessions_and_takes_them_along(staff, reply, user):
    Session.objects.bulk_create(
        Session(account=f"user:{user.pk}", user=user, key=str(n)) for n in range(300)
    )
    url = f"/admin/auth/user/{user.pk}/delete/"
    assert staff("auth.delete_user").post(url, {"post": "yes"}).status_code == 403
    client = staff("auth.delete_user", "delete_session")
    page = client.get(url).text
    assert "Sessions: 301" in page
    assert page.count("Session: ") < 30
    client.post(url, {"post": "yes"})
    assert not any(model.objects.exists() for model in (Session, Message, Attachment, Meter))
