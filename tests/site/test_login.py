import time
from datetime import timedelta
from unittest import mock

import pytest
from django.core.management import CommandError, call_command
from django.db.models import F
from django.test import Client

from aiui_site.models import LoginAttempt

PAGES = ["/accounts/login/", "/admin/login/"]


@pytest.fixture
def ada(django_user_model):
    return django_user_model.objects.create_superuser("ada", password="right")


def attempt(password="wrong", page=PAGES[0], username="ada", **request):
    return Client().post(page, {"username": username, "password": password}, **request)


def follows(link):
    browser = Client()
    browser.get(link)
    return "_auth_user_id" in browser.session


@pytest.mark.parametrize("page", PAGES)
def test_five_wrong_passwords_shut_both_login_pages_for_a_while(ada, page):
    spellings = ["ada", " ada ", "ADA", "ａｄａ", "ada"]
    assert [attempt(page=page, username=name).status_code for name in spellings] == [200] * 5

    for refusal in (attempt("right", each) for each in PAGES):
        assert refusal.status_code == 429
        assert 0 < int(refusal["Retry-After"]) <= 300
        assert "Try again in 5 minutes" in refusal.text
    assert attempt("right", REMOTE_ADDR="127.0.0.2").status_code == 302
    LoginAttempt.objects.update(at=F("at") - timedelta(minutes=5))
    assert attempt("right", page).status_code == 302


def test_logging_in_clears_the_count(ada):
    passwords = (["wrong"] * 4 + ["right"]) * 2
    assert [attempt(each).status_code for each in passwords] == ([200] * 4 + [302]) * 2


def test_guesses_spread_over_names_or_addresses_are_limited_too(ada):
    by_name = [attempt(username=f"guess{n}").status_code for n in range(51)]
    by_address = [attempt(REMOTE_ADDR=f"127.0.1.{n}").status_code for n in range(51)]
    assert by_name == by_address == [200] * 50 + [429]


@pytest.mark.parametrize("proxied", [False, True])
def test_only_a_proxy_can_say_who_is_asking(ada, settings, proxied):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if proxied else None
    for n in range(5):
        attempt(headers={"X-Forwarded-For": f"127.0.1.{n}, 127.0.0.2"})

    assert attempt(headers={"X-Forwarded-For": "127.0.0.2"}).status_code == 429
    assert attempt(headers={"X-Forwarded-For": "127.0.0.3"}).status_code == (
        200 if proxied else 429
    )


def test_a_link_works_once(ada):
    for _ in range(2):
        link = call_command("login_link")
        assert not follows(link[:-1])
        assert follows(link)
        assert not follows(link)


def test_a_link_expires(ada):
    link = call_command("login_link", "ada")
    with mock.patch("time.time", return_value=time.time() + 16 * 60):
        assert not follows(link)


def test_a_deactivated_user_has_no_link(ada):
    link = call_command("login_link")
    ada.is_active = False
    ada.save()

    assert not follows(link)
    with pytest.raises(CommandError, match="no active user named 'ada'"):
        call_command("login_link", "ada")


def test_the_old_password_is_asked_for_only_when_there_is_one(client, django_user_model):
    client.force_login(django_user_model.objects.create_superuser("ada"))
    page = client.get("/admin/password_change/").url

    def set_password(password):
        return client.post(page, {"new_password1": password, "new_password2": password})

    assert "too common" in set_password("password").text
    assert "Your password is saved" in client.get(set_password("correct horse").url).text
    assert "old_password" in set_password("battery staple").context["form"].errors
    assert attempt("correct horse").status_code == 302


def test_a_person_logs_in_and_out_with_nothing_blocked(site, open_page, django_user_model):
    django_user_model.objects.create_user("ada", password="right")
    page = open_page(site.client(anonymous=True))
    for password in ("wrong", "right"):
        page.get_by_label("Username").fill("ada")
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Log in").click()
        if password == "wrong":
            assert "correct username" in page.get_by_role("alert").inner_text()

    page.get_by_role("button", name="Log out").click()

    page.wait_for_url("**/accounts/login/")
    assert page.problems == []
