"""The chat of a German host, as its customer reads it."""

import pytest
from playwright.sync_api import expect

from tests.harness.browser import PHONE
from tests.page import plays
from tests.page.chat import ask, button, ended, send, text_file


@pytest.fixture
def customer(shop):
    return shop.client()


@pytest.fixture
def page(open_page, customer):
    return open_page(customer, "/help/", locale="de")


def live_then_reloaded(page):
    yield
    page.reload()
    yield


@pytest.mark.parametrize(
    ("choice", "answer", "outcome"),
    [
        ("Genehmigen", "Genehmigt", "Order 7 is refunded."),
        ("Ablehnen", "Abgelehnt", "Der Benutzer hat diesen Aufruf nicht genehmigt"),
    ],
)
def test_an_approval_is_asked_answered_and_exported(page, customer, choice, answer, outcome):
    reply = send(page, plays.refund_with_a_tool)
    for _ in live_then_reloaded(page):
        expect(reply).to_contain_text("Diesen Schritt erlauben?")
        expect(reply.locator(".aiui-choices button")).to_have_text(["Genehmigen", "Ablehnen"])
    button(reply, choice).click()
    for _ in live_then_reloaded(page):
        expect(ended(reply).locator(".aiui-answer > bdi")).to_have_text(answer)
        expect(reply.locator(".aiui-md")).to_contain_text(outcome)

    button(page, "Optionen für diesen Chat").click()
    with page.expect_download() as download:
        page.get_by_text("Als Markdown exportieren").click()
    exported = download.value.path().read_text("utf-8")
    assert "## Sie · " in exported and f"**Antwort** · {choice}" in exported
    assert page.problems == []


def test_tool_cards_and_a_failure_read_the_same_live_and_stored(page):
    reply = ask(page, plays.everything, fail=True)
    search, _, chart, _ = reply.locator(".aiui-tool > summary").all()
    for _ in live_then_reloaded(page):
        expect(search).to_have_text("🔍 Suche nach „pen prices“ 1 Ergebnis Erledigt")
        expect(chart).to_have_text("📊 Diagramm: Sales 1 Bild Erledigt")
        expect(reply.locator(".aiui-references summary")).to_contain_text("2 Quellen")
        expect(button(reply.locator(".aiui-code"), "Kopieren")).to_be_visible()
        expect(reply.locator(".aiui-outcome")).to_have_text(
            "Fehlgeschlagen Beim Antworten ist etwas schiefgegangen. Erneut versuchen"
        )


def test_errors_from_the_server_and_from_the_page_are_german(page):
    page.locator("[type=file]").set_input_files(text_file("empty.txt", b""))
    expect(page.locator(".aiui-upload")).to_contain_text("Die Datei ist leer.")
    button(page, "Entfernen").click()
    page.context.set_offline(True)
    expect(page.get_by_text("Verbindung wird wiederhergestellt")).to_be_visible()


@pytest.mark.parametrize("locale", ["de", "fr", "ar"])
def test_long_words_fit_on_a_phone(open_page, customer, locale):
    page = open_page(customer, "/help/", locale=locale, **PHONE)
    ask(page, plays.everything, fail=True)
    choices = send(page, plays.refund).locator(".aiui-choices button")
    expect(choices).to_have_count(2)
    approve, deny = (each.bounding_box()["x"] for each in choices.all())
    assert (approve > deny) == (locale == "ar")
    boxes = page.locator(".aiui-tool > summary, .aiui-outcome, .aiui-question")
    assert boxes.evaluate_all("(all) => all.map((b) => b.scrollWidth - b.clientWidth)") == [0] * 7
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
