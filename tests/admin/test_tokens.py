import re

from django.contrib.admin.models import LogEntry
from django.test import Client

from django_aiui.chat.models import ApiToken
from tests.admin.scenes import CHAT
from tests.harness.site import make_user

TOKENS = f"{CHAT}/apitoken/"


def issue(client, user):
    return client.post(f"{TOKENS}add/", {"user": user, "name": "script"})


def test_the_secret_is_shown_once_and_works_until_it_is_revoked(staff):
    client = staff("add_apitoken", "view_apitoken", "delete_apitoken")
    answer = issue(client, client.user.username)
    [secret] = re.findall(r"aiui_[\w-]{43}", answer.text)
    assert "no-store" in answer["Cache-Control"]
    token, api = ApiToken.objects.get(), Client(headers={"Authorization": f"Bearer {secret}"})
    assert (token.user, token.name) == (client.user, "script")
    assert api.get("/sessions").status_code == 200
    later = [client.get(url).text for url in (TOKENS, f"{TOKENS}{token.pk}/change/", "/admin/")]
    assert secret not in str([later, client.cookies, list(LogEntry.objects.values())])
    client.post(f"{TOKENS}{token.pk}/delete/", {"post": "yes"})
    assert api.get("/sessions").status_code == 401


def test_a_token_for_someone_else_needs_the_right_to_change_users(staff):
    make_user("boss", is_superuser=True)
    assert "permission to change that user" in issue(staff("add_apitoken"), "boss").text
    assert not ApiToken.objects.exists()
    issue(staff("add_apitoken", "auth.change_user"), "boss")
    assert ApiToken.objects.get().user.username == "boss"


def test_a_token_cannot_be_handed_to_another_user(staff):
    boss, client = make_user("boss", is_superuser=True), staff("change_apitoken")
    token = ApiToken.issue(client.user)[0]
    for user in (boss.pk, "boss"):
        client.post(f"{TOKENS}{token.pk}/change/", {"user": user, "name": "renamed"})
    client.post(f"{TOKENS}{token.pk}/change/", {"user": "boss", "_saveasnew": "1", "name": "x"})
    assert list(ApiToken.objects.values_list("user", "name")) == [(client.user.pk, "renamed")]


def test_posting_the_form_again_makes_no_second_token(root):
    def new_form():
        [opened_at] = re.findall(
            r'name="opened_at" value="([^"]+)"', root.get(f"{TOKENS}add/").text
        )
        return {"user": root.user.username, "name": "script", "opened_at": opened_at}

    form = new_form()
    root.post(f"{TOKENS}add/", form)
    assert "has been made already" in root.post(f"{TOKENS}add/", form).text
    assert ApiToken.objects.count() == 1
    root.post(f"{TOKENS}add/", new_form())
    assert ApiToken.objects.count() == 2


def test_a_token_is_found_by_its_secret_its_start_or_its_user(root):
    (token, secret), _other = ApiToken.issue(make_user("Émile")), ApiToken.issue(root.user)
    for query in (secret, f"Authorization: Bearer {secret}", secret[:12], "emile"):
        assert root.get(TOKENS, {"q": query}).context["cl"].result_list == [token]


def test_an_unknown_user_is_named(root):
    assert "There is no user named “nobody”" in issue(root, "nobody").text
    assert "required" in issue(root, "").text
