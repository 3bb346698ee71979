from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings

from django_aiui.chat.rendering.markdown import Stream, highlight, render
from tests.markdown.dom import elements, split, texts
from tests.markdown.strategies import ATTACKS, PIECES, markdown

HTML_TAGS = """a blockquote br button code del div em h1 h2 h3 h4 h5 h6 hr input li ol p pre small
    span strong table tbody td th thead tr ul"""
HTML_ATTRIBUTES = """align aria-label aria-level checked class data-action data-alt dir disabled
    href rel start tabindex target title type"""


def assert_inert(html):
    for element in elements(html):
        names = set(element.attributes.keys())
        if element.namespaceURI.endswith("MathML"):
            assert element.tagName.startswith("m")
            assert not {"href", "style", "class", "src"} & names
            assert not any(name.startswith("on") for name in names)
        else:
            assert element.tagName in HTML_TAGS.split()
            assert names <= set(HTML_ATTRIBUTES.split())
            assert element.getAttribute("data-action") in ("", "copy-code", "load-image")
            scheme = urlsplit(element.getAttribute("href").replace("//", "/")).scheme
            assert scheme in ("", "http", "https", "mailto")


@pytest.mark.parametrize("attack", ATTACKS)
def test_an_attack_is_inert(attack):
    assert_inert(render(attack))
    assert_inert(highlight(attack, attack))
    assert_inert(highlight(attack, "html"))


@settings(max_examples=200)
@given(markdown(PIECES + ATTACKS * 3, max_size=15))
def test_no_text_makes_a_script_a_handler_or_a_request(text):
    stream = Stream()
    for token in split(text, 23):
        stream.feed(token)
        assert_inert(stream.html())
    assert_inert(render(text))


@pytest.mark.parametrize(
    "url, host",
    [
        ("https://other.test/a.png?chat=secret", "other.test"),
        ("https://cdn.test@other.test/a.png", "other.test"),
        ("https://cdn.test\\@other.test/a.png", "other.test"),
        ("https://cdn.test.other.test/a.png", "cdn.test.other.test"),
        ("///other.test/a.png", "other.test"),
        ("/accounts/logout", "this site"),
    ],
)
def test_an_image_from_elsewhere_waits_for_a_click(settings, url, host):
    settings.AIUI = {"IMAGE_HOSTS": ["cdn.test"]}
    html = render(f"![A cat]({url})")
    assert not elements(html, "img")
    assert elements(html, "a")[0].getAttribute("data-action") == "load-image"
    assert texts(html, "a") == [f"A cat Load image from {host}"]


def test_an_image_is_shown_once_its_host_is_listed(settings):
    source = "![A cat](https://img.cdn.test/a.png)"
    assert not elements(render(source), "img")
    settings.AIUI = {"IMAGE_HOSTS": [".cdn.test"]}
    assert [image.getAttribute("alt") for image in elements(render(source), "img")] == ["A cat"]


def test_stored_media_is_a_plain_link():
    url = "/help/api/chat/media/0b0e7a52-5d0c-4a51-9f0e-3c1f0c8f7a11"
    [link] = elements(render(f"![Chart]({url})"), "a")
    assert (link.getAttribute("href"), link.getAttribute("data-action")) == (url, "")


HOSTILE = {
    "quotes": ">" * 200_000,
    "lists": "- " * 100_000 + "a",
    "emphasis": "*a " * 20_000 + "a* " * 20_000,
    "stars": "*" * 40_000 + "a" + "*" * 40_000,
    "dollars": "$a$ " * 20_000,
    "unclosed formulas": "\\[ a\n" * 20_000,
    "long rows": "|a|\n|-|\n" + ("`|" * 2_000 + "\n") * 50,
    "code spans in a row": "|a|\n|-|\n|" + "".join("`" * count + "|" for count in range(500)),
    "backticks": "".join("`" * count + "a" for count in range(500)),
    "addresses": "a@b.test " * 100_000,
    "hidden addresses": "a&#64;b.test " * 70_000,
    "parentheses": "http://a.test/" + ")" * 900_000,
    "wide table": "|a" * 3_000 + "\n" + "|-" * 3_000 + "\n" + "x\n" * 3_000,
    "references": "[a]: /" + "x" * 10_000 + "\n\n" + "[a] [a]\n\n" * 5_000,
    "blocks": "a\n\n" * 300_000,
    "lines": "a\n" * 300_000,
    "macros": r"$\def\a{xx}\def\b{\a\a\a\a}\def\c{\b\b\b\b}\c$",
    "side sets": "$" + r"\sideset{a}{b}" * 30 + "x$",
    "braces": "$" + "{" * 1_400 + "x" + "}" * 1_400 + "$",
    "lexer": "```c\n" + ("/*" * 400 + "\n") * 35 + "```",
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_text_gives_bounded_html_and_spoils_nothing_after_it(name):
    text = HOSTILE[name] + "\n\nThe end"
    stream = Stream()
    for token in split(text, 70_001):
        stream.feed(token)
    stream.finish()
    assert stream.html() == render(text)
    assert "The end" in stream.html()
    assert len(stream.html()) < 10 * len(text) + 1_500_000
