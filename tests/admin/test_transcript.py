import re
from uuid import uuid4

from django_aiui.chat.models import Message, Session
from django_aiui.chat.rendering import render_message
from django_aiui.chat.store.history import read_page
from tests.admin.scenes import CHAT, MARKUP, eventful, long_session, transcript_url


def lines(client, session, **query):
    page = client.get(transcript_url(session), query).text
    return [int(number) for number in re.findall(r"Line (\d+)\.", page)]


def test_it_shows_what_the_user_saw_with_figures_and_feedback(root, user):
    reply = eventful(user)
    Message.objects.filter(pk=reply.pk).update(rating="down", comment=MARKUP)
    reply.tool_calls.update(duration_ms=1240)
    page = root.get(transcript_url(reply.session)).text
    for message in read_page(reply.session).messages:
        assert render_message(message, readonly=True) in page
    for fact in ("1.2 s", "gpt-4o", "1,200 / 300", "$0.0060", "Not helpful", "KeyError"):
        assert fact in page
    assert MARKUP not in page


def test_a_long_session_opens_at_its_end_and_every_message_is_on_one_page(root, user):
    session = long_session(user, 154)
    pages = [lines(root, session, page=number) for number in (1, 2, 3)]
    assert [number for page in pages for number in page] == list(range(154))
    assert lines(root, session) == pages[2]
    for depth, page in ((49, 0), (50, 1), (153, 2)):
        assert lines(root, session, message=session.messages.get(depth=depth).pk) == pages[page]


def test_another_branch_is_shown_without_changing_the_users(site, root, alice):
    first = alice.say("1 + 1")
    alice.say("2 + 2")
    alice.say("3 + 3", edit_of=first["parent_id"])
    session, seen = Session.objects.get(), alice.history()
    page = root.get(transcript_url(session)).text
    assert "2 + 2" not in page
    assert f'href="?message={first["parent_id"]}#' in page
    other = root.get(transcript_url(session), {"message": first["parent_id"]}).text
    assert "2 + 2" in other
    assert "3 + 3" not in other
    assert "not the branch" in other
    assert alice.history() == seen


def test_odd_addresses_fall_back_to_the_session_or_the_index(root, user):
    session, empty = long_session(user, 2), long_session(user, 0)
    foreign = long_session(user, 4).messages.last()
    for query in ({"message": "x"}, {"message": foreign.pk}, {"page": "x"}, {"page": -1}):
        assert lines(root, session, **query) == [0, 1]
    assert "has no messages" in root.get(transcript_url(empty)).text
    assert root.get(f"{CHAT}/session/nonsense/change/").url == "/admin/"
    assert root.get(f"{CHAT}/session/{uuid4()}/live/").status_code == 404


def test_a_poll_is_empty_until_something_changes(root, user):
    session = eventful(user, "s").session
    url = f"{CHAT}/session/{session.pk}/live/"
    version = {"version": root.get(url).context["version"]}
    assert root.get(url, version).status_code == 204
    eventful(user, "s")
    assert root.get(url, version).text.count("<article") == 4


def test_a_poll_brings_new_feedback(root, user):
    reply = eventful(user)
    url = f"{CHAT}/session/{reply.session_id}/live/"
    for comment in ("Too long", "Too short"):
        version = {"version": root.get(url).context["version"]}
        Message.objects.filter(pk=reply.pk).update(rating="down", comment=comment)
        assert comment in root.get(url, version).text
