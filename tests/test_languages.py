"""The catalogues under locale/, and what reads differently because of them."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import django
import polib
import pytest
import rest_framework
from django.utils import translation

from django_aiui.providers import RunEvent
from django_aiui.providers.demo import DemoAgent
from django_aiui.testing import ScriptedProvider, run_turn
from tests.docs.examples import example
from tests.harness.processes import ROOT, program
from tests.providers.replies import cards

script = runpy.run_path(str(ROOT / "scripts" / "translations.py"))
LOCALES = script["shipped_locales"]()
UPDATE = "Run `python scripts/translations.py`, and translate what it lists."
PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[dgs]")
# Templates do not escape a translation, and some put it in an attribute.
MARKUP = re.compile(r'<[^>]*>|[<>&"]')
each_locale = pytest.mark.parametrize("locale", LOCALES)


def catalogue(locale):
    return polib.pofile(script["po_path"](locale))


def keys(entries):
    return {(entry.msgctxt, entry.msgid) for entry in entries}


@pytest.fixture(scope="module")
def updated():
    program("xgettext")
    return script["updated_catalogues"](LOCALES)


@each_locale
def test_every_text_that_a_chat_user_sees_is_translated(updated, locale):
    assert [entry.msgid for entry in updated[locale] if not entry.translated()] == [], UPDATE
    assert keys(catalogue(locale)) == keys(updated[locale]), UPDATE


@each_locale
def test_the_compiled_catalogue_is_its_source(locale):
    compiled = script["po_path"](locale).with_suffix(".mo").read_bytes()
    assert compiled == catalogue(locale).to_binary(), UPDATE


@each_locale
def test_translations_keep_their_placeholders_and_markup(locale):
    entries = catalogue(locale)
    forms = int(re.search(r"nplurals=(\d)", entries.metadata["Plural-Forms"])[1])
    for entry in entries:
        wanted = sorted(PLACEHOLDER.findall(entry.msgid_plural or entry.msgid))
        texts = list(entry.msgstr_plural.values()) or [entry.msgstr]
        found = [sorted(PLACEHOLDER.findall(text)) for text in texts]
        assert len(texts) == (forms if entry.msgid_plural else 1), entry.msgid
        # A form for one number may spell it out, as in "a minute". The last form is for many.
        assert found[-1] == wanted and all(each in (wanted, []) for each in found), entry.msgid
        for text in texts:
            assert set(MARKUP.findall(text)) == set(MARKUP.findall(entry.msgid)), entry.msgid
            assert not wanted or "%" not in PLACEHOLDER.sub("", text), entry.msgid


def test_short_labels_have_our_context(updated):
    bare = [entry.msgid for entry in updated["de"] if entry.msgctxt != script["CONTEXT"]]
    assert [text for text in bare if len(text.split()) <= 3 and "." not in text] == []


def test_no_text_replaces_one_of_djangos_own():
    roots = [Path(each.__file__).parent for each in (django, rest_framework)]
    theirs = [path for root in roots for path in root.glob("**/de/LC_MESSAGES/django.mo")]
    assert len(theirs) > 10
    assert keys(catalogue("de")) & keys(e for path in theirs for e in polib.mofile(path)) == set()


def in_german(folder, host_catalogue, **settings):
    """The host's word "Open", then the chat's "Open" and "Approve"."""
    messages = folder / "shop/locale/de/LC_MESSAGES"
    messages.mkdir(parents=True)
    polib.pofile(host_catalogue).save_as_mofile(str(messages / "django.mo"))
    code = f"""
import django
from django.conf import settings
from django.utils.translation import gettext, pgettext
settings.configure(LANGUAGE_CODE="de", **{settings!r})
django.setup()
print(gettext("Open"), pgettext("aiui", "Open"), pgettext("aiui", "Approve"))
"""
    command = [sys.executable, "-Xutf8", "-c", code]
    return subprocess.check_output(command, cwd=folder, encoding="utf-8").split()


@pytest.mark.parametrize("apps", [["shop", "django_aiui"], ["django_aiui", "shop"]])
def test_the_host_and_the_chat_each_keep_their_meaning_of_a_word(tmp_path, apps):
    words = in_german(tmp_path, 'msgid "Open"\nmsgstr "Offen"', INSTALLED_APPS=apps)
    assert words == ["Offen", "Öffnen", "Genehmigen"]


def test_a_host_can_reword_a_text(tmp_path):
    reworded = example("docs/languages.md", "msgctxt")
    settings = {"INSTALLED_APPS": ["django_aiui"], "LOCALE_PATHS": ["shop/locale"]}
    assert in_german(tmp_path, reworded, **settings) == ["Open", "Öffnen", "Freigeben"]


@pytest.mark.parametrize(
    ("accepted", "language", "heading"),
    [
        ("de-AT,de;q=0.9", 'lang="de" dir="ltr"', "Anmelden"),
        ("it,fr;q=0.8", 'lang="fr" dir="ltr"', "Se connecter"),
        ("ar", 'lang="ar" dir="rtl"', "تسجيل الدخول"),
        ("it", 'lang="en" dir="ltr"', "Log in"),
    ],
)
def test_the_ready_made_site_speaks_a_shipped_language(client, db, accepted, language, heading):
    with translation.override(None):  # The middleware leaves its language active.
        page = client.get("/accounts/login/", headers={"Accept-Language": accepted}).text
    assert f"<html {language}>" in page and f"<h1>{heading}</h1>" in page


@pytest.mark.parametrize(
    ("locale", "count", "summary"),
    [
        ("en", 1, "1 result"),
        ("de", 3, "3 Ergebnisse"),
        ("es", 2, "2 resultados"),
        ("fr", 0, "0 résultat"),
        ("ja", 3, "3 件の結果"),
        ("ar", 2, "نتيجتان"),
        ("ar", 3, "3 نتائج"),
        ("ar", 11, "11 نتيجة"),
    ],
)
def test_a_tool_card_counts_in_the_languages_own_forms(user, locale, count, summary):
    provider = ScriptedProvider([RunEvent.tool_completed("search", ["hit"] * count, "a")])
    with translation.override(locale):
        [card] = cards(run_turn("Go", user=user, provider=provider))
    assert card.formatted_result == summary


@each_locale
def test_the_demo_understands_its_own_starters(user, locale):
    with translation.override(locale):
        demo = DemoAgent(delay=0)
        replies = [run_turn(str(each), user=user, provider=demo) for each in demo.starters]
    calculation, bars, pie = (card for each in replies for card in cards(each))
    assert calculation.status == "done" and "**119**" in replies[0].content
    assert (bars.args["kind"], bars.args["values"]) == ("bar", [120, 150, 90, 210])
    assert (pie.args["kind"], pie.args["values"]) == ("pie", [950, 420, 180, 300])
    assert ("**1.850**" in replies[2].content) == (locale == "de")
    assert not any("scripted" in each.content for each in replies)
