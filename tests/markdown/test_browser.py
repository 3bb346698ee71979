"""markdown.js and markdown.css in Chromium, in a shadow root, under a strict CSP."""

from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.contrib.staticfiles import finders
from hypothesis import given, settings
from hypothesis import strategies as st

from django_aiui.chat.rendering.markdown import Stream, render
from tests.markdown.dom import split
from tests.markdown.strategies import ATTACKS, LONG_BLOCKS, tokens

SAMPLE = (Path(__file__).parent / "sample.md").read_text(encoding="utf-8")
PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Chat</title>
<link rel="icon" href="data:,"><main><h1>Chat</h1><div id="host">
<template shadowrootmode="open">
<link rel="stylesheet" href="/aiui/messages.css"><link rel="stylesheet" href="/aiui/markdown.css">
<div class="aiui"><div class="aiui-md"></div></div>
</template></div></main>"""
PLAY = """async ([start, batches, html]) => {
  const { applyOps } = await import("/aiui/markdown.js");
  const live = document.getElementById("host").shadowRoot.querySelector(".aiui-md");
  if (start !== null) live.innerHTML = start;
  for (const ops of batches) applyOps(live, ops);
  const reloaded = live.cloneNode();
  reloaded.innerHTML = html;
  return live.isEqualNode(reloaded);
}"""


@pytest.fixture(scope="module")
def chat(browser):
    page = browser.new_page()
    page.problems = []

    def serve(route):
        path = route.request.url.removeprefix("http://127.0.0.1/")
        if not path:
            policy = {"Content-Security-Policy": "default-src 'self'; img-src * data:"}
            route.fulfill(body=PAGE, content_type="text/html", headers=policy)
        elif path.startswith("aiui/"):
            route.fulfill(path=finders.find(path))
        else:
            page.problems.append(route.request.url)
            route.abort()

    page.route("**/*", serve)
    page.on("console", lambda line: line.type == "error" and page.problems.append(line.text))
    page.on("dialog", lambda dialog: (page.problems.append("dialog"), dialog.dismiss()))
    page.goto("http://127.0.0.1/")
    yield page
    page.close()


def plays_as_rendered(chat, tokens, joined_at=0):
    """Whether a page that opens after `joined_at` tokens ends as a reloaded one."""
    stream = Stream()
    for token in tokens[:joined_at]:
        stream.feed(token)
    start = str(stream.html())
    batches = [*map(stream.feed, tokens[joined_at:]), stream.finish()]
    return chat.evaluate(PLAY, [start, batches, str(render("".join(tokens)))])


def streams(chat, stream, tokens, *, start=None):
    """Whether the page is then as one that opens at this moment."""
    return chat.evaluate(PLAY, [start, [*map(stream.feed, tokens)], str(stream.html())])


def directions(chat, selector):
    script = "all => all.map(element => getComputedStyle(element).direction)"
    return chat.locator(selector).evaluate_all(script)


@settings(max_examples=100)
@given(tokens(), st.integers(0, 30))
def test_any_split_builds_the_dom_of_a_reload(chat, tokens, joined_at):
    assert plays_as_rendered(chat, tokens, joined_at)


@pytest.mark.parametrize("name", LONG_BLOCKS)
def test_a_long_block_builds_the_dom_of_a_reload(chat, name):
    tokens = split(LONG_BLOCKS[name](200), 11)
    assert streams(chat, Stream(), tokens, start="")
    assert plays_as_rendered(chat, tokens, joined_at=len(tokens) // 2)


def test_what_began_as_a_formula_turns_back_into_text(chat):
    assert streams(chat, Stream(), ["echo $A$", "B"], start="")
    assert chat.locator("p").text_content() == "echo $A$B"


def test_each_word_of_a_reply_lands_in_its_place(chat):
    stream = Stream()
    streams(chat, stream, [], start="")
    for line in SAMPLE.splitlines(keepends=True):
        assert streams(chat, stream, split(line, 3)), line


@pytest.mark.parametrize("name", ["paragraph", "list", "table"])
def test_a_selection_outlasts_the_block_that_it_is_in(chat, name):
    source, stream = LONG_BLOCKS[name](200), Stream()
    half = len(source) // 2
    streams(chat, stream, split(source[:half], 11), start="")
    select = "element => getSelection().selectAllChildren(element)"
    chat.locator("strong, em").nth(90).evaluate(select)
    selected = chat.evaluate("String(getSelection())")
    assert streams(chat, stream, split(source[half:] + "\n\nThe end", 11))
    assert chat.evaluate("String(getSelection())") == selected != ""


def test_attacks_run_and_request_nothing(chat):
    assert plays_as_rendered(chat, "\n\n".join([SAMPLE, *ATTACKS]).replace('```">', ""))
    chat.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert chat.problems == []


def test_each_block_has_its_own_direction(chat):
    assert plays_as_rendered(chat, "مرحبا\n\nHello\n\n- مرحبا\n\n- Hello\n\n> مرحبا")
    expected = ["rtl", "ltr", "rtl", "rtl", "ltr", "ltr", "rtl", "rtl"]
    assert directions(chat, "p, li, blockquote") == expected


@pytest.mark.parametrize(
    "source, selector, expected",
    [
        ("Django هو إطار عمل لتطوير الويب", "p", ["rtl"]),
        ("`pip install django-aiui now` ثم أعد التشغيل", "p", ["rtl"]),
        ("React היא ספרייה", "p", ["rtl"]),
        ("The word مرحبا is a common greeting", "p", ["ltr"]),
        ("## Python للمبتدئين", "h2", ["rtl"]),
        ("- **Python**: لغة سهلة\n  - Only English\n- Rust لغة سريعة", "li", ["rtl", "ltr", "rtl"]),
        ("1. Python لغة سهلة\n\n2. Rust لغة سريعة", "li, p", ["rtl"] * 4),
        ("> Linux نظام تشغيل", "blockquote", ["rtl"]),
        ("| ID | الاسم |\n|-|-|\n| 1 | أحمد", "table", ["rtl"]),
        ("Euler كتب المعادلة $x + 1$ هنا", "p, math", ["rtl", "ltr"]),
    ],
)
def test_most_words_decide_the_direction_not_the_first(chat, source, selector, expected):
    streams(chat, Stream(), source, start="")
    assert directions(chat, selector) == expected
    assert plays_as_rendered(chat, [source], joined_at=1)
    assert directions(chat, selector) == expected


@pytest.mark.parametrize("around", ["So %s holds.", "1. So %s holds.", "إذن %s صحيح دائما"])
def test_a_long_formula_scrolls_by_itself_on_a_phone(chat, around):
    chat.set_viewport_size({"width": 360, "height": 740})
    formula = " + ".join(f"a_{{{n}}} x^{{{n}}}" for n in range(20))
    assert plays_as_rendered(chat, split(around % f"${formula}$", 9))
    overflow = "element => element.scrollWidth - element.clientWidth"
    assert chat.locator(".aiui-md").evaluate(overflow) == 0
    scroller = chat.locator("span:has(> math)")
    scroller.press("ArrowRight")
    chat.wait_for_function("element => element.scrollLeft > 0", arg=scroller.element_handle())


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_accessible_and_fits_a_phone(chat, scheme):
    chat.emulate_media(color_scheme=scheme)
    chat.set_viewport_size({"width": 360, "height": 740})
    chat.locator(".aiui").evaluate("element => element.style.background = 'var(--aiui-bg)'")
    assert plays_as_rendered(chat, SAMPLE)
    results = Axe().run(chat)
    assert results.violations_count == 0, results.generate_report()
    assert chat.evaluate("document.documentElement.scrollWidth") == 360
