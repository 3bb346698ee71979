"""Who gets the page, and what odd requests get."""

import pytest
from django.template import RequestContext, Template, TemplateSyntaxError

from django_aiui.chat.owners import Owner, sign, unsign
from django_aiui.chat.refusals import Refusal
from tests.harness.site import make_user
from tests.page.stored import store_conversation, store_version

pytestmark = pytest.mark.django_db


@pytest.fixture
def member(client):
    user = make_user()
    client.force_login(user)
    return user


def nobody(user):
    return False


def tag(rf, user, options="", **values):
    request = rf.get("/")
    request.user = user
    template = Template(f"{{% load aiui %}}{{% aiui_chat {options} %}}")
    return template.render(RequestContext(request, values))


def test_a_visitor_is_sent_to_the_login(client):
    assert client.get("/c/pens").url == "/accounts/login/?next=/c/pens"
    assert client.get("/page/sessions").status_code == 401
    assert client.get("/page/embedded").status_code == 401


def test_an_anonymous_visitor_gets_the_page_where_that_is_allowed(client, settings):
    settings.AIUI = {"ANONYMOUS": True}
    html = client.get("/").text
    assert 'id="chat-input"' in html
    assert "Log out" not in html
    assert client.session["aiui_visitor"] not in html


def test_a_user_who_may_not_chat_gets_no_page_and_no_launcher(client, member, settings, rf):
    settings.AIUI = {"CAN_CHAT": f"{__name__}.nobody"}
    assert client.get("/").status_code == 403
    assert tag(rf, member, "launcher=True") == ""


def test_someone_elses_session_is_not_found(client, member):
    store_conversation(make_user(), "theirs")
    response = client.get("/c/theirs")
    assert response.status_code == 404
    assert "There is no such chat" in response.text
    assert "Message 0" not in response.text


def test_the_built_in_agent_offers_starter_prompts(client, member, settings):
    backend = "django_aiui.providers.agent.loop.BuiltinAgent"
    settings.AIUI = {"PROVIDERS": {"default": {"BACKEND": backend}}}
    assert client.get("/").text.count('data-action="starter"') == 3


def test_only_staff_get_a_link_to_the_admin(client, member):
    assert 'href="/admin/"' not in client.get("/").text
    client.force_login(make_user(is_staff=True))
    assert 'href="/admin/"' in client.get("/").text


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("before=junk", 400),
        ("after=junk", 400),
        ("q=%00%ff", 200),
        ("zone=../../etc", 200),
        ("zone=Europe", 200),
        ("zone=%00", 200),
        ("limit=-1", 200),
        ("limit=junk", 200),
        ("agent=nobody", 200),
    ],
)
def test_an_odd_query_string_is_no_server_error(client, member, query, status):
    store_conversation(member, "pens")
    assert client.get(f"/c/pens?{query}").status_code == status


def test_the_queries_of_a_page_do_not_grow_with_its_messages(
    client, member, django_assert_max_num_queries
):
    store_conversation(member, "pens", 200)
    with django_assert_max_num_queries(8):
        assert client.get("/c/pens").text.count("<article") == 50


def test_the_tag_takes_a_model_instance_as_its_context(rf, member):
    signed = tag(rf, member, "context=who", who=member).split('data-context="')[1].split('"')[0]
    about = {"model": "auth.user", "pk": member.pk, "about": member.username}
    assert unsign(Owner.of_user(member), signed) == about


def test_the_tag_names_an_option_that_it_does_not_have(rf, member):
    with pytest.raises(TemplateSyntaxError, match=r"no option 'mode'.*launcher"):
        tag(rf, member, "mode='corner'")


def test_the_tag_passes_on_a_csp_nonce(rf, member):
    html = tag(rf, member, csp_nonce="n0nce")
    assert html.count('nonce="n0nce"') == html.count("<script") + html.count("<link")


def test_an_embedded_chat_says_at_once_that_its_agent_does_not_exist(client, member):
    assert "no agent named “typo”" in client.get("/page/embedded?agent=typo").text
    assert "no agent named" not in client.get("/page/embedded?agent=default").text


def test_an_anonymous_visitor_gets_a_login_link_if_the_site_has_a_login(client, settings):
    settings.AIUI = {"ANONYMOUS": True}
    assert 'href="/accounts/login/?next=/"' in client.get("/").text
    assert 'data-ref="login"' in client.get("/page/embedded").text
    settings.LOGIN_URL = "/nowhere/"
    assert 'data-ref="login"' not in client.get("/").text


def test_a_user_gets_a_link_to_the_password_page_and_none_to_the_login(client, member):
    html = client.get("/").text
    assert 'href="/accounts/password/"' in html
    assert 'data-ref="login"' not in html


def test_a_user_who_may_not_chat_is_told_so_and_can_log_out(client, member, settings):
    settings.AIUI = {"CAN_CHAT": "tests.page.test_views.nobody"}
    response = client.get("/")
    assert response.status_code == 403
    assert "Your account may not use this chat." in response.text
    assert 'action="/accounts/logout/"' in response.text


def test_a_context_signed_before_a_visitor_has_a_key_is_no_use_to_a_user(member):
    signed = sign(Owner.of_visitor(""), {"order": 7})
    assert unsign(Owner.of_visitor("a"), signed) == {"order": 7}
    with pytest.raises(Refusal):
        unsign(Owner.of_user(member), signed)
    with pytest.raises(Refusal):
        unsign(Owner.of_visitor("b"), sign(Owner.of_visitor("a"), {"order": 7}))


def test_a_search_snippet_is_text(client, member):
    store_conversation(member, "pens")
    store_version("pens", 1, "<img src=x> quills")
    assert "&lt;img src=x&gt; <mark>quills</mark>" in client.get("/page/sessions?q=quills").text


def test_drafts_are_kept_apart_by_scope(client, user, settings):
    settings.AIUI = {**settings.AIUI, "SCOPE": "tests.admin.test_scopes.ByHost"}
    settings.ALLOWED_HOSTS = [".test"]
    client.force_login(user)
    keys = set()
    for host in ("acme.test", "bolt.test"):
        keys.add(key := client.get("/page/login", headers={"host": host}).json()["owner"])
        assert f'data-owner="{key}"' in client.get("/", headers={"host": host}).text
    assert len(keys) == 2


@pytest.mark.parametrize("engine", ["db", "cache", "cached_db", "signed_cookies"])
def test_a_logout_is_recorded_or_the_page_is_told_that_none_is(client, user, settings, engine):
    settings.SESSION_ENGINE = f"django.contrib.sessions.backends.{engine}"
    client.force_login(user)
    client.cookies["aiui_drafts"] = engine
    assert client.get("/page/login").json()["logged_out"] == ""
    client.post("/accounts/logout/")
    now = client.get("/page/login").json()
    expected = ("", False) if engine == "signed_cookies" else (engine, True)
    assert (now["logged_out"], now["records_logouts"]) == expected
