"""markdown.js and markdown.css in Chromium, in a shadow root, under a strict CSP."""

from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.contrib.staticfiles import finders
from hypothesis import given, settings

from django_aiui.chat.rendering.markdown import render
from tests.markdown.dom import all_ops, split
from tests.markdown.strategies import ATTACKS, LONG_BLOCKS, tokens

SAMPLE = (Path(__file__).parent / "sample.md").read_text(encoding="utf-8")
PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Chat</title>
<link rel="icon" href="data:,"><main><h1>Chat</h1><div id="host">
<template shadowrootmode="open">
<link rel="stylesheet" href="/aiui/messages.css"><link rel="stylesheet" href="/aiui/markdown.css">
<div class="aiui"><div class="aiui-md"></div></div>
</template></div></main>"""
PLAY = """async ([batches, html]) => {
  const { applyOps } = await import("/aiui/markdown.js");
  const live = document.getElementById("host").shadowRoot.querySelector(".aiui-md");
  live.replaceChildren();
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


def plays_as_rendered(chat, tokens):
    return chat.evaluate(PLAY, [all_ops(tokens), str(render("".join(tokens)))])


@settings(max_examples=100)
@given(tokens())
def test_any_split_builds_the_dom_of_a_reload(chat, tokens):
    assert plays_as_rendered(chat, tokens)


@pytest.mark.parametrize("name", LONG_BLOCKS)
def test_a_long_block_builds_the_dom_of_a_reload(chat, name):
    assert plays_as_rendered(chat, split(LONG_BLOCKS[name](200), 11))


def test_attacks_run_and_request_nothing(chat):
    assert plays_as_rendered(chat, "\n\n".join([SAMPLE, *ATTACKS]).replace('```">', ""))
    chat.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert chat.problems == []


def test_each_block_has_its_own_direction(chat):
    assert plays_as_rendered(chat, "مرحبا\n\nHello\n\n- مرحبا\n\n- Hello\n\n> مرحبا")
    directions = chat.locator("p, li, blockquote").evaluate_all(
        "all => all.map(element => getComputedStyle(element).direction)"
    )
    assert directions == ["rtl", "ltr", "rtl", "rtl", "ltr", "ltr", "rtl", "rtl"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_accessible_and_fits_a_phone(chat, scheme):
    chat.emulate_media(color_scheme=scheme)
    chat.set_viewport_size({"width": 360, "height": 740})
    chat.locator(".aiui").evaluate("element => element.style.background = 'var(--aiui-bg)'")
    assert plays_as_rendered(chat, SAMPLE)
    results = Axe().run(chat)
    assert results.violations_count == 0, results.generate_report()
    assert chat.evaluate("document.documentElement.scrollWidth") == 360
