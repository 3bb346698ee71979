import pytest
from hypothesis import given
from hypothesis import strategies as st

from django_aiui.chat.bots.markdown import spans_of
from django_aiui.chat.bots.posts import MAX_STYLES, split, utf16_length

PIECES = ["**", "*", "~~", "`", "```", "\n", "\n\n", " ", "- ", "1. ", "> ", "# ", "😀", "word"]
PIECES += ["|a|b|\n|-|-|\n", "|", "[", "](http://a.example)", "![", "<b>", "&", "[x] ", "---"]
markdown = st.lists(st.sampled_from(PIECES), max_size=60).map("".join)


def letters(spans):
    return [(each, span.styles) for span in spans for each in span.text if not each.isspace()]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("# Plan\nOne\ntwo\n\nThree", "Plan\n\nOne\ntwo\n\nThree"),
        ("3. a\n4. b\n   - c\n\nEnd", "3. a\n4. b\n   • c\n\nEnd"),
        ("- a\n\n- b", "• a\n• b"),
        ("- [x] a\n- [ ] b", "• ☑ a\n• ☐ b"),
        ("> a\n> b", "> a\n> b"),
        ("|Item|N|\n|-|-|\n|**Pen**|12|", "Item | N\n-----|---\nPen  | 12"),
        ("[bank.example](http://b.example/?a&b)", "bank.example (http://b.example/?a&b)"),
        ("http://a.example/ü and www.a.example", "http://a.example/ü and www.a.example"),
        ("![A plot](http://a.example/p.png)", "A plot (http://a.example/p.png)"),
        ("[a](javascript:x) [b](/api/chat/media/1)", "a b"),
        ("<div>\n2 * 3 < snake_case_name\n</div>", "<div>\n2 * 3 < snake_case_name\n</div>"),
        ("<div>\n\nText", "<div>\n\nText"),
        ("```\n  a\n\n  <b>\n```", "  a\n\n  <b>"),
    ],
)
def test_markdown_stays_readable(source, shown):
    assert "".join(span.text for span in spans_of(source)) == shown


@given(markdown, st.integers(2, 80))
def test_posts_fit_and_keep_every_character_with_its_style(source, length):
    spans = spans_of(source)
    posts = split(spans, length)
    assert letters(span for post in posts for span in post.spans) == letters(spans)
    assert all(post.text.strip() and utf16_length(post.text) <= length for post in posts)
    assert all(span.text for post in posts for span in post.spans)


def test_a_post_has_no_more_styles_than_telegram_shows():
    posts = split(spans_of("**a** b " * 250), 4096)
    counts = [sum(len(span.styles) for span in post.spans) for post in posts]
    assert counts == [MAX_STYLES, MAX_STYLES, 50]
