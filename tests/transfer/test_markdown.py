import html
import re

import comrak
from hypothesis import example, given
from hypothesis import strategies as st

from django_aiui.chat.transfer.markdown_text import contained, quoted, verbatim
from tests.transfer.chats import ODD, export

PIECES = [
    *"`*_[]()<>!#|~$\\&-+=:.1a \n",
    *["```", "~~~", "\n\n", "    ", "> ", "- ", "1. ", "&amp;", "<br>", "www.a.bc", "http://a.bc/"],
    *["<script>", "</code>", "<img src=x>", "<!--", "![a](b)", "[a](javascript:b)"],
]
texts = st.lists(st.sampled_from(PIECES), max_size=14).map("".join).filter(str.strip)


def viewed(markdown):
    """As a viewer shows it that allows raw HTML."""
    extensions, options = comrak.ExtensionOptions(), comrak.RenderOptions()
    extensions.table = extensions.strikethrough = extensions.autolink = options.unsafe_ = True
    return comrak.render_markdown(markdown, extensions, None, options)


def test_a_chat_reads_in_order_and_keeps_its_shape(talker):
    text = export(talker, "md").text
    page = viewed(text)
    assert text.startswith("# Sales \\<report\\>\n\n## You · ")
    assert f"<p>{html.escape(ODD)}</p>" in page
    assert "<script" not in page and "<img src=x" not in page and "<b>" not in page
    assert "<table>" in page and "The model is away" not in page
    assert all(url.startswith(talker.url) for url in re.findall('<img src="([^"]*)', page))
    assert page.endswith("<p><strong>Feedback</strong> · Not helpful · Too long</p>\n")
    order = ["Reasoning", "Let me look.", "Chart: Sales", "No connection.", "report.pdf", "Ledger"]
    assert sorted(order, key=page.index) == order


@given(texts)
@example("_www.a.bc")
def test_a_users_text_shows_as_it_was_written(text):
    for markdown in (verbatim(text), quoted(verbatim(text))):
        page = viewed(markdown).replace("<blockquote>\n", "").replace("</blockquote>\n", "")
        shown = re.fullmatch(r"<p>([^<]*)</p>\n|<pre[^>]*><code[^>]*>([^<]*)</code></pre>\n", page)
        assert html.unescape(shown[1] or shown[2]).strip() == text.strip()


@given(texts)
@example("www.a.bc<script> www.a.bc\\<script>")
def test_a_models_text_loads_nothing_and_swallows_nothing(text):
    page = viewed(f"{contained(text)}\n\n## Next")
    assert page.endswith("<h2>Next</h2>\n")
    assert not re.search('<script|<img|<!--|href="javascript', page)


def test_a_models_code_is_left_alone():
    text = "Use `<b>` or <https://a.bc>:\n\n- so\n\n  ```html\n  <p>![a](b)</p>\n  ```"
    assert contained(text) == text
