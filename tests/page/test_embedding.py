"""{% aiui_chat %}, and the page, in a host that is unlike the ready-made site."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from django_aiui.chat.models import Agent
from tests.harness.site import Site
from tests.page import plays
from tests.page.chat import ask, button, composer, ended, expect_loaded, replies, send
from tests.page.test_accessibility import expect_no_violation

HOST = Path(__file__).parent / "host"
MANIFEST = "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"


@pytest.fixture(scope="module")
def shop_settings(tmp_path_factory):
    return {
        "ROOT_URLCONF": "tests.page.host.urls",
        "MIDDLEWARE": [
            "tests.page.host.urls.strict",
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.locale.LocaleMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.auth.middleware.LoginRequiredMiddleware",
            "django.middleware.clickjacking.XFrameOptionsMiddleware",
        ],
        "TEMPLATES": [
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "DIRS": [str(HOST / "templates")],
                "APP_DIRS": True,
            }
        ],
        "LOGIN_URL": "/members/",
        "CSRF_COOKIE_HTTPONLY": True,
        "USE_THOUSAND_SEPARATOR": True,
        "STATICFILES_DIRS": [str(HOST / "static")],
        "STATIC_ROOT": str(tmp_path_factory.mktemp("static")),
        "STORAGES": {
            "default": {"BACKEND": "django.core.files.storage.FileSystemStorage"},
            "staticfiles": {"BACKEND": MANIFEST},
        },
    }


@pytest.fixture(scope="module")
def running_shop(django_db_setup, shop_settings):
    shop = Site(settings=shop_settings)
    collect = [sys.executable, "-m", "django", "collectstatic", "--noinput", "-v0", "-i", "admin"]
    subprocess.run(collect, check=True, **shop._popen)
    with shop:
        yield shop


@pytest.fixture
def shop(running_shop, transactional_db):
    yield running_shop
    running_shop.close_clients()


def test_the_inline_chat_uses_its_agent_and_tells_tools_about_the_page(shop, open_page):
    Agent.objects.create(name="billing")
    page = open_page(shop.client(), "/shop/inline?order=7")
    expect(ask(page, plays.whereabouts)).to_contain_text("agent=billing page={'order': '7'}")
    expect(page.get_by_label("Agent")).to_be_hidden()
    expect_loaded(ask(page, plays.everything).locator(".aiui-element img"))
    button(replies(page).last, "Helpful").click()
    expect(button(replies(page).last, "Helpful")).to_have_attribute("aria-pressed", "true")
    assert page.url == f"{shop.url}/shop/inline?order=7"
    expect_no_violation(page)
    assert page.problems == []


def test_styles_leak_in_neither_direction(shop, open_page):
    Agent.objects.create(name="billing")
    page = open_page(shop.client(), "/shop/inline")
    text = ask(page, plays.say, text="Plain").locator(".aiui-text p")
    ours = {"font-size": "16px", "font-style": "normal", "color": "rgb(31, 33, 35)"}
    for name, value in (ours | {"letter-spacing": "normal", "text-transform": "none"}).items():
        expect(text).to_have_css(name, value)
    composer(page).fill("More")
    expect(button(page, "Send")).to_have_css("background-color", "rgb(120, 40, 160)")
    expect(page.locator("main > .aiui-bubble")).to_have_css("padding", "0px")


def test_a_reply_in_the_launcher_continues_on_the_next_page(shop, open_page, gates):
    page = open_page(shop.client(), "/shop/launcher?order=7")
    expect(composer(page)).to_have_count(0)
    button(page, "Assistant").click()
    expect(composer(page)).to_be_focused()
    reply = send(page, plays.count, gates=gates.folder, stops=[2], end=4)
    expect(reply).to_contain_text("1 2")
    page.get_by_text("Next order").click()
    page.wait_for_url("**order=8")
    gates.open(2)
    expect(ended(reply).locator(".aiui-text")).to_have_text("1 2 3 4")
    expect(ask(page, plays.whereabouts)).to_contain_text("page={'order': '8'}")
    expect_no_violation(page)

    button(page, "Chats").click()
    expect(page.locator(".aiui-sessions li")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(composer(page)).to_be_visible()
    page.keyboard.press("Escape")
    expect(composer(page)).to_be_hidden()
    expect(button(page, "Assistant")).to_be_focused()
    assert page.problems == []


def test_a_visitor_is_offered_the_hosts_login(shop, open_page):
    page = open_page(shop.client(anonymous=True), "/shop/inline")
    link = page.get_by_role("link", name="Log in to chat")
    expect(link).to_have_attribute("href", "/members/?next=/shop/inline")
    assert page.problems == []


def test_an_anonymous_visitor_chats_in_the_launcher_where_that_is_allowed(
    running_shop, shop_settings, start_site, open_page
):
    shop = start_site({"ANONYMOUS": True}, settings=shop_settings)
    page = open_page(shop.client(anonymous=True), "/shop/launcher?order=7")
    button(page, "Assistant").click()
    expect(ask(page, plays.whereabouts)).to_contain_text("page={'order': '7'}")
    button(replies(page), "Helpful").click()
    expect(button(replies(page), "Helpful")).to_have_attribute("aria-pressed", "true")
    assert page.problems == []


def test_the_full_page_works_there_and_mirrors_for_arabic(shop, open_page):
    page = open_page(shop.client(), "/help/", locale="ar")
    page.locator("[type=file]").set_input_files(
        {"name": "a.txt", "mimeType": "text/plain", "buffer": b"text"}
    )
    expect(ask(page, plays.whereabouts)).to_contain_text("files=['a.txt']")
    assert page.url.startswith(f"{shop.url}/help/c/")
    assert page.locator("nav").bounding_box()["x"] > 1000
    assert page.problems == []
