import gc
import json
from pathlib import Path

import pytest
from hypothesis import given, settings

from django_aiui.chat.rendering.markdown import Stream, render
from tests.markdown.dom import Container, all_ops, elements, parse, shape, split, texts
from tests.markdown.strategies import ATTACKS, LONG_BLOCKS, tokens

SAMPLE = Path(__file__).with_name("sample.md").read_text("utf-8")


def fed(text, size=1):
    stream = Stream()
    for token in split(text, size):
        stream.feed(token)
    return stream


@settings(max_examples=300)
@given(tokens())
def test_any_split_ends_as_the_one_shot_render(tokens):
    stream, container = Stream(), Container()
    for token in tokens:
        container.apply(stream.feed(token))
        assert shape(container.root) == shape(parse(stream.html()))
    container.apply(stream.finish())
    assert stream.html() == render("".join(tokens))
    assert shape(container.root) == shape(parse(stream.html()))


@pytest.mark.parametrize("name", LONG_BLOCKS)
def test_a_long_block_streams_with_linear_bytes(name):
    def sent(lines):
        return len(json.dumps(all_ops(split(LONG_BLOCKS[name](lines), 12))))

    total = sent(2_000)
    assert total < 4.5 * sent(500)
    assert total < 15 * len(LONG_BLOCKS[name](2_000))


@pytest.mark.parametrize("name", LONG_BLOCKS)
def test_a_long_block_shows_all_its_text_before_it_ends(name):
    source = LONG_BLOCKS[name](250)
    stream, container = Stream(), Container()
    for token in split(source, 7):
        container.apply(stream.feed(token))
    assert shape(container.root) == shape(parse(stream.html()))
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
    assert stream.feed(" and more") == [["t", 2, " and more"]]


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


def test_an_address_shown_as_its_own_label_arrives_as_text():
    container = Container()
    for ops in all_ops(["See [", "](/it's)", " now"]):
        container.apply(ops)
    assert shape(container.root) == shape(parse(render("See [](/it's) now")))


@pytest.fixture
def collector_off():
    all_ops([SAMPLE])  # loads the lexers
    gc.collect()
    gc.freeze()  # which keeps the collections below short
    gc.disable()
    yield
    gc.unfreeze()
    gc.enable()


def test_a_stream_leaves_nothing_for_the_garbage_collector(collector_off):
    all_ops(split("\n\n".join([SAMPLE, "$y^$", *ATTACKS]), 9))
    assert gc.collect() == 0


def test_a_live_stream_holds_few_containers_however_long_it_is(collector_off):
    def tracked():
        gc.collect()
        gc.collect()  # a tuple inside a tuple is let go of one pass later
        return len(gc.get_objects())

    before = tracked()
    streams = [fed(SAMPLE * 10 + "\nAnd **so** on", 40) for _ in range(20)]
    assert tracked() - before < 20 * len(streams)
