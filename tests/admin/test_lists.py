import re
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_aiui.chat.admin import filters
from django_aiui.chat.models import Agent, ApiToken, Message, Run, Session
from tests.admin.scenes import CHAT, GALLERY, call, eventful, long_session, talk, transcript_url
from tests.harness.site import make_user

LISTS = [*(f"{CHAT}/{m}/" for m in ("session", "message", "run", "toolcall", "element")), GALLERY]


def rows(client, url, **query):
    return list(client.get(url, query).context["cl"].result_list)


def keys(client, url, **query):
    """The sessions that the listed rows are in."""
    found = (
        getattr(row, "session", None) or getattr(row, "message", row)
        for row in rows(client, url, **query)
    )
    return {getattr(row, "session", row).key for row in found}


def queries(client, url):
    with CaptureQueriesContext(connection) as captured:
        assert client.get(url).status_code == 200
    return [query["sql"] for query in captured]


@pytest.fixture
def three(transactional_db):
    Agent.objects.create(name="billing")
    ann, bob = make_user("Ann"), make_user("bob")
    eventful(ann, "crash")
    rated = talk(bob, "Где посылка?", [*call("track"), "In Köln."], "rated", agent="billing")
    Message.objects.filter(pk=rated.pk).update(rating="down", comment="Wrong town")
    visit = talk(bob, "Just looking", key="visit").session
    Session.objects.filter(pk=visit.pk).update(user=None, account="visitor:abcdef12")


@pytest.mark.parametrize("few", [0, filters.FEW], ids=["many matches", "few matches"])
def test_filters_and_search_find_the_same_sessions_from_every_list(root, three, monkeypatch, few):
    monkeypatch.setattr(filters, "FEW", few)
    for url in LISTS[:3]:
        assert keys(root, url) == {"crash", "rated", "visit"}
        assert keys(root, url, user=" ann ") == {"crash"}
        assert keys(root, url, user="(visitors)") == {"visit"}
        assert keys(root, url, user="nobody") == set()
        assert keys(root, url, agent="billing") == {"rated"}
        assert keys(root, url, status="failed") == {"crash"}
        assert keys(root, url, tool="track") == {"rated"}
        assert keys(root, url, feedback="down") == keys(root, url, feedback="comment") == {"rated"}
        assert keys(root, url, feedback="up") == keys(root, url, user="bob", tool="draw") == set()
    for url in LISTS[3:]:
        assert keys(root, url, user="Ann", agent="default") == {"crash"}
    assert [call.name for call in rows(root, LISTS[3], status="failed")] == ["refund"]
    assert keys(root, GALLERY, type="image") == {"crash"}
    assert keys(root, GALLERY, type="other") == set()
    assert keys(root, GALLERY, origin="agent") == {"crash"}
    assert keys(root, GALLERY, origin="user") == set()

    sessions, messages, runs, calls = LISTS[:4]
    for words in ("ПОСЫЛКА köln", "bob", "rated"):
        assert keys(root, sessions, q=words) == {"rated"}
    assert keys(root, sessions, q="посылка sales") == keys(root, sessions, q="%") == set()
    assert keys(root, messages, q="town") == keys(root, messages, q="köln") == {"rated"}
    assert keys(root, runs, q="secret-dsn") == keys(root, calls, q="402") == {"crash"}


def test_sessions_are_found_by_errors_comments_users_and_phrases(root, three):
    talk(make_user("Émile", email="zola@example.com"), "La réunion à Málaga", key="french")
    Message.objects.filter(status="failed").update(error="The ledger is locked.")
    found = {
        "crash": ["ledger", "secret-dsn", "gateway 402"],
        "rated": ['"wrong town"', "koln"],
        "french": ["émile", "EMILE malaga", "Zola@example.com", '"reunion a malaga"'],
    }
    for key, queries in found.items():
        for query in queries:
            assert keys(root, LISTS[0], q=query) == {key}, query
    assert keys(root, LISTS[0], q='"town wrong"') == set()
    for url in LISTS[:3]:
        assert keys(root, url, q="ledger") == {"crash"}
        assert keys(root, url, q="zola@example.com") == keys(root, url, user="émile") == {"french"}


def test_error_detail_is_searched_only_by_those_who_may_read_it(staff, three):
    def found(*permissions):
        client = staff("view_session", *permissions)
        pages = [
            client.get(LISTS[0], {"q": q}).text for q in ("secret-dsn", "gateway", "chart dsn")
        ]
        return ["KeyError" in pages[0] + pages[2], "said 402" in pages[1]]

    assert found() == [False, False]
    assert keys(staff("view_session"), LISTS[0], q="secret-dsn") == set()
    assert found("view_run") == [True, False]
    assert found("view_toolcall") == [False, True]


def test_a_listed_session_leads_to_the_message_that_was_found(root, user):
    failed = eventful(user, "s")
    said = talk(user, reply=["La réunion à Málaga"], key="s")
    talk(user, key="s")
    Message.objects.filter(pk=said.pk).update(rating="down", active=False)
    for query, message in [
        ({"status": "failed"}, failed),
        ({"tool": "refund", "agent": "default"}, failed),
        ({"feedback": "down", "status": "failed"}, said),
        ({"q": failed.pk}, failed),
        ({"q": user.username, "status": "failed"}, failed),
        ({"q": "malaga"}, said),
    ]:
        [link] = re.findall(r'href="([^"]*/change/[^"]*)"', root.get(LISTS[0], query).text)
        assert f"message={message.pk}" in link and link.endswith(f"#m-{message.pk}"), query
    for url in LISTS[:2]:
        assert "réunion à <mark>Málaga</mark>" in root.get(url, {"q": "malaga"}).text


def test_a_tool_calls_time_is_in_the_sites_format_and_zone(root, user, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    call = eventful(user).tool_calls.first()
    Message.objects.update(created_at=datetime(2026, 3, 1, 6, 5, tzinfo=UTC))
    assert "March 1, 2026, 3:05 p.m." in root.get(f"{LISTS[3]}{call.pk}/change/").text


def test_a_pasted_id_finds_its_row(root, user):
    reply, _other = eventful(user), talk(user)
    assert rows(root, LISTS[0], q=reply.session.key) == [reply.session]
    assert rows(root, LISTS[1], q=f" {reply.pk} ") == [reply]
    assert rows(root, LISTS[2], q=reply.pk) == [reply.run]


def test_running_and_paused_replies_are_told_apart(root, user):
    reply = talk(user, key="s")
    Run.objects.update(status="running")
    Message.objects.filter(pk=reply.pk).update(status="paused")
    assert keys(root, LISTS[0], status="paused") == {"s"}
    assert keys(root, LISTS[0], status="running") == set()


def test_next_walks_through_every_row_once(root, user):
    long_session(user, 100)
    first = root.get(LISTS[1]).context["cl"]
    second = root.get(LISTS[1] + first.next_url).context["cl"]
    assert len({*first.result_list, *second.result_list}) == 100
    assert (first.previous_url, second.next_url) == ("", "")


@pytest.mark.parametrize("url", LISTS)
def test_odd_addresses_are_no_server_error(root, url):
    odd = [
        "p=0",
        f"p={10**30}",
        "p=9",
        "q=%00",
        "user=%00",
        "agent=%00",
        "session=x",
        "o=99",
        "all=",
    ]
    assert {root.get(f"{url}?{query}").status_code for query in odd} <= {200, 302}


def test_no_query_joins_the_chat_to_users_or_groups(root, three):
    """A router may keep them in different databases."""
    agent, (token, _secret) = Agent.objects.get(), ApiToken.issue(root.user)
    agent.groups.create(name="Finance")
    urls = [f"{url}?user=bob&q=ann" for url in (*LISTS, f"{CHAT}/usage/")]
    urls += [*LISTS, transcript_url(Session.objects.get(key="crash")), "/api/agents"]
    for name, row in (("agent", agent), ("apitoken", token)):
        urls += [f"{CHAT}/{name}/{tail}" for tail in ("?q=user", f"{row.pk}/change/")]
    for url in [*urls, f"{CHAT}/usage/"]:
        assert not [sql for sql in queries(root, url) if '"aiui_' in sql and '"auth_' in sql], url


def test_no_page_asks_more_as_rows_are_added_and_no_list_counts(root, user):
    def grow(name):
        owner = make_user()
        eventful(owner)
        ApiToken.issue(owner)
        Agent.objects.create(name=name)
        return eventful(user, "s").session

    others = [f"{CHAT}/{name}/" for name in ("agent", "apitoken", "usage")]
    urls = [*LISTS, *others, transcript_url(grow("first"))]
    before = [len(queries(root, url)) for url in urls]
    for name in "abc":
        grow(name)
    assert [len(queries(root, url)) for url in urls] == before
    for url in LISTS:
        assert not [sql for sql in queries(root, url) if "COUNT(" in sql or "DISTINCT" in sql]
