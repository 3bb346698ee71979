import base64
import io
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageColor

from django_aiui.providers import ToolError
from django_aiui.providers.tools.builtin import chart
from django_aiui.providers.tools.builtin.canvas import COLOURS
from django_aiui.providers.tools.builtin.charting import Series


def picture(**arguments):
    return Image.open(io.BytesIO(base64.b64decode(chart(**arguments)["data"][0]["b64_json"])))


def areas(image):
    counts = {colour: count for count, colour in image.getcolors(2**24)}
    return [counts.get(ImageColor.getrgb(colour), 0) for colour in COLOURS]


@pytest.mark.parametrize("label", ["a", "a label too long to stand under its bar " * 5])
def test_bars_are_in_proportion_to_their_values(label):
    series = [Series("", [10]), Series("", [-30])]
    small, large, *_ = areas(picture(labels=[label], series=series))
    assert large / small == pytest.approx(3, rel=0.05)


def test_slices_are_in_proportion_to_their_values():
    small, large, *_ = areas(picture(kind="pie", labels=["a", "b"], values=[1, 3]))
    assert large / small == pytest.approx(3, rel=0.05)


def test_a_pie_joins_its_smallest_slices():
    shares = areas(picture(kind="pie", labels=list("abcdefghijklmno"), values=[1] * 15))
    assert shares[-1] / shares[0] == pytest.approx(6, rel=0.1)


def test_many_bars_make_the_picture_taller():
    image = picture(labels=[f"Item {n}" for n in range(100)], values=list(range(100)))
    assert image.height > 100 * 20


def test_a_line_holds_thousands_of_points():
    values = [math.sin(n / 500) for n in range(5000)]
    assert areas(picture(kind="line", labels=list(map(str, range(5000))), values=values))[0] > 500


def test_says_which_text_no_font_has():
    assert "warning" not in chart(labels=["Sales"], values=[1])
    assert "\U000e0fff" in chart(labels=["Sales \U000e0fff"], values=[1])["warning"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"labels": ["a", "b"], "values": [1]}, "2 labels but 1 values"),
        ({"labels": ["a"]}, "either as values or as series"),
        ({"labels": ["a"], "values": [None]}, "no numbers"),
        ({"labels": ["a"], "values": [1e300]}, "too large"),
        ({"labels": ["a", "b"], "values": [2, -1], "kind": "pie"}, "none negative"),
        ({"labels": ["a"] * 201, "values": [1] * 201}, "Use a line chart"),
    ],
)
def test_names_the_cause_of_a_refusal(arguments, cause):
    with pytest.raises(ToolError, match=cause):
        chart(**arguments)


@settings(max_examples=40)
@given(
    st.sampled_from(["bar", "line", "pie"]),
    st.lists(st.tuples(st.text("aW é\n", max_size=60), st.floats(-1e99, 1e99)), min_size=1),
)
def test_draws_any_data(kind, points):
    labels, values = map(list, zip(*points, strict=True))
    if kind == "pie":
        values = [abs(value) or 1 for value in values]
    image = picture(kind=kind, labels=labels, values=values, title=labels[0])
    assert (image.format, image.width) == ("PNG", 1200)


def test_european_text_needs_no_font_on_the_machine():
    script = (
        "from django_aiui.providers.tools.builtin import canvas\n"
        "canvas._FOLDERS = ()\n"
        "runs = canvas.font_runs('Café 4 € Łódź Москва Αθήνα')\n"
        "print([text for file, text in runs if file is None])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert done.stdout.strip() == b"[]"
