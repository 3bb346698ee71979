import re

import pytest
from django.utils import translation

from django_aiui.chat.rendering.markdown import Stream, highlight, render
from tests.markdown.dom import elements, table_of, texts, typed


@pytest.mark.parametrize(
    "code",
    [
        "rm build/*.o\necho $HOME and $PATH$",
        "```python\nx = 1\n```",
        "\none\n\n\ntwo\n",
        "| a |\n|---|\n| `b|c` | $|d|$ |",
        "$$\n  a\n$$\n\\(x\\) <br> ~/x &amp; &#xfdd0;\n<div>\n[^1]: a\nhttps://a.test/。",
        "\tindented\ttext  ",
    ],
)
@pytest.mark.parametrize("language", ["", "bash", "python", "no-such-language"])
@pytest.mark.parametrize("first, indent", [("", ""), ("1. Run\n", "    "), ("", "> ")])
def test_code_is_never_altered(code, language, first, indent):
    fenced = re.sub("^", indent, f"````{language}\n{code}\n````", flags=re.M)
    assert texts(typed(first + fenced), "pre") == [code]


@pytest.mark.parametrize("code", ["$a$", "<br>", "~/x", r"\(x\)", "a` $b$ `c"])
def test_inline_code_is_never_altered(code):
    assert texts(typed(f"`` {code} ``"), "code") == [code]


@pytest.mark.parametrize(
    "prose",
    [
        "about ~5 to ~6, or 20~30 and 40~50",
        "List<String> and <b>x</b> and a < b > c",
        "<think>",
        "[^1]: note",
    ],
)
def test_prose_stays_as_written(prose):
    html = typed(prose)
    assert texts(html, "p") == [prose]
    assert [element.tagName for element in elements(html)] == ["div", "p"]


def test_table_cells_keep_breaks_and_pipes():
    html = typed("| a | b |\n|:-:|--:|\n| wash<br>dry | a \\| b |")
    assert texts(html, "td") == ["washdry", "a | b"]
    assert len(elements(html, "br")) == 1
    assert [cell.getAttribute("align") for cell in elements(html, "td")] == ["center", "right"]


@pytest.mark.parametrize(
    "row, cells",
    [
        ("| `a || b` | or |", ["a || b", "or"]),
        ("or | ``a `|` b``", ["or", "a `|` b"]),
        (r"| `a \| b` | `c|d` |", ["a | b", "c|d"]),
        ("| $|x|$ | $P(A|B)$ |", ["|x|", "P(A|B)"]),
        ("| ` | ` |", ["`", "`"]),
        ("| one | two | three |", ["one", "two | three"]),
    ],
)
@pytest.mark.parametrize("first, indent", [("", ""), ("> ", "> "), ("1. ", "   ")])
def test_a_pipe_inside_a_cell_loses_nothing(row, cells, first, indent):
    html = typed(f"{first}| `x|y` | z |\n{indent}|---|---|\n{indent}{row}")
    assert table_of(html) == [["x|y", "z"], cells]


def test_emphasis():
    html = typed("**提醒：**明天开会 *it* ~~gone~~")
    assert [texts(html, tag) for tag in ("strong", "em", "del")] == [["提醒："], ["it"], ["gone"]]


def test_markdown_goes_on_after_a_tag():
    assert texts(typed("<details>\n**bold**\n</details>"), "strong") == ["bold"]


def test_a_line_break_is_kept():
    assert len(elements(typed("12 High St\r\nLeeds"), "br")) == 1


def test_a_loose_list_is_one_list():
    html = typed("3. a\n\n   ```\n   x\n\n   y\n   ```\n\n4. b\n\nAfter")
    assert [ol.getAttribute("start") for ol in elements(html, "ol")] == ["3"]
    assert len(elements(html, "li")) == 2
    assert texts(html, "pre") == ["x\n\ny"]


def test_headings_have_an_outline_without_gaps():
    html = typed("### a\n\n##### b\n\nc\n===")
    headings = [(h.tagName, h.getAttribute("aria-level")) for h in elements(html)[1::2]]
    assert headings == [("h3", "2"), ("h5", "3"), ("h1", "2")]


@pytest.mark.parametrize(
    "source, url",
    [
        ("see https://a.test/~x_y_z?q=$a$.", "https://a.test/~x_y_z?q=$a$"),
        ("见https://a.test/x。然后", "https://a.test/x"),
        ("www.a.test", "http://www.a.test"),
        ("ann@a.test", "mailto:ann@a.test"),
        ("<https://a.test>", "https://a.test"),
        ("<https://a.test/$x$>", "https://a.test/$x$"),
        ("[a](<https://a.test/b $x$>)", "https://a.test/b%20$x$"),
        ("www.a.test/$x$", "http://www.a.test/$x$"),
        ("[a]\n\n[a]: /$x$", "/$x$"),
        ("[order](/orders/1?at=10:30)", "/orders/1?at=10:30"),
        ("[The Docs]\n\nmore\n\n[the  docs]: /docs\n[the docs]: /other", "/docs"),
        ("[d]: /docs\n\nmore\n\n[text][d]", "/docs"),
    ],
)
def test_links_open_apart_from_the_chat(source, url):
    [link] = elements(typed(source), "a")
    assert link.getAttribute("href") == url
    assert link.getAttribute("target") == "_blank"
    assert "noopener noreferrer" in link.getAttribute("rel")


def test_highlight_gives_the_block_that_a_fence_gets():
    html = highlight("def f(): pass", "Python")
    assert render("```Python\ndef f(): pass\n```") == f"<div>{html}</div>"
    assert '<span class="hl-k">def</span>' in html
    assert elements(html, "button")[0].getAttribute("data-action") == "copy-code"


def test_very_long_code_stays_plain_and_whole():
    code = "x = '<'\n" * 125_000
    html = highlight(code, "python")
    assert "hl-" not in html
    assert html.count("x = '&lt;'\n") == 125_000


def test_labels_follow_the_language():
    source = "![](https://a.test/a.png)"
    english = render(source)
    with translation.override("de"):  # Django's own catalogue has "Image"
        stream, german = Stream(), render(source)
    stream.feed(source)
    stream.finish()
    assert stream.html() == german != english
