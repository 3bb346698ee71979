import json

import pytest
from hypothesis import given, settings

from django_aiui.chat.rendering.markdown import Stream, render
from tests.markdown.dom import all_ops, elements, fed, split, texts
from tests.markdown.strategies import LONG_BLOCKS, tokens


@settings(max_examples=300)
@given(tokens())
def test_any_split_ends_as_the_one_shot_render(tokens):
    stream = Stream()
    for token in tokens:
        stream.feed(token)
    stream.finish()
    assert stream.html() == render("".join(tokens))


@pytest.mark.parametrize("name", LONG_BLOCKS)
def test_a_long_block_streams_with_linear_bytes(name):
    def sent(lines):
        return len(json.dumps(all_ops(split(LONG_BLOCKS[name](lines), 12))))

    assert sent(2_000) < 4.5 * sent(500)


@pytest.mark.parametrize("name", LONG_BLOCKS)
def test_a_long_block_shows_all_its_text_before_it_ends(name):
    source = LONG_BLOCKS[name](250)
    stream = fed(source, 7)
    for tag in ("li", "tr", "table", "pre", "strong", "em"):
        assert len(elements(stream.html(), tag)) == len(elements(render(source), tag))
    shown, whole = (texts(html, "div")[0] for html in (stream.html(), render(source)))
    assert "".join(shown.split()) == "".join(whole.split())


def test_rows_under_a_long_head_show_as_rows():
    html = fed("| a long title " * 20 + "\n" + "|-" * 20 + "\n| one | two\n| three", 5).html()
    assert len(elements(html, "tr")) == 3
    assert not elements(html, "p")


def test_words_are_sent_alone():
    stream = fed("A **bold** start")
    assert stream.feed(" and more") == [["text", " and more"]]


def test_finished_blocks_are_left_alone():
    stream = fed("First paragraph.\n\n- a\n- b\n\nThen")
    ops = stream.feed(" **more**\n\n# End") + stream.finish()
    assert "First" not in str(ops)
    assert "<li" not in str(ops)


@pytest.mark.parametrize(
    "start, shown",
    [
        ("Steps:\n-", "Steps:"),
        ("Steps:\n``", "Steps:"),
        ("Steps:\n```pyth", "Steps:"),
        ("See [the docs](https://a.te", "See the docs"),
        ("```\nx\n``", "Copyx"),
        ("12. Pack", "Pack"),
    ],
)
def test_half_written_syntax_does_not_flash(start, shown):
    html = fed(start).html()
    assert texts(html, "div")[0] == shown
    assert not elements(html, "h2")


@pytest.mark.parametrize("end", [") done", ""])
def test_an_images_payload_is_never_sent(end):
    source = "A ![chart](data:image/png;base64," + "QUJD" * 5_000 + end
    assert "QUJD" not in str(all_ops(split(source, 5)))
