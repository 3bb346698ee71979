"""What is a formula, and what only looks like one."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from django_aiui.chat.rendering.markdown import render
from tests.markdown.dom import all_ops, elements, fed, split, table_of, texts, typed


@pytest.mark.parametrize(
    "source, symbols, display",
    [
        (r"from $3bn to $7bn, or R$ 9,90, range $20-$30 and $12 \times 4$", "12×4", "inline"),
        (r"\(a_1+b_1\)", "a1+b1", "inline"),
        (r"so $ \alpha $ is", "α", "inline"),
        ("面积是$x^2$平方米", "x2", "inline"),
        ("$a*b*c<d$", "a*b*c<d", "inline"),
        ("in ($x$) and", "x", "inline"),
        ("$5$ apples", "5", "inline"),
        ("$2 + 2 = 4$", "2+2=4", "inline"),
        ("$e^-$", "e−", "inline"),
        (r"$$x = \frac{a}{b},$$", "x=ab,", "block"),
        ("$1/2$", "1/2", "inline"),
        ("$[0, 1)$", "[0,1)", "inline"),
        ("$f'(x)$", "f′(x)", "inline"),
        ("$PV = nRT$", "PV=nRT", "inline"),
        ("$O(n log n)$", "O(nlogn)", "inline"),
        ("[the $x$ axis](/axes)", "x", "inline"),
        ("| a | b |\n|-|-|\n| $$ | $y$ |", "y", "inline"),
        (r"\[x^2\]", "x2", "block"),
        ("so $$ E = mc^2 $$ holds", "E=mc2", "block"),
        ("$$\na\n=\nb\n$$", "a=b", "block"),
        ("$$\na\n> b\n$$", "a>b", "block"),
        ("1. So:\n   \\[\n   a\n   + b\n   \\]\n2. Done", "a+b", "block"),
        ("- $$\n  a = b\n  $$", "a=b", "block"),
        (r"$$\begin{aligned}a &= b \\ c &= d\end{aligned}$$", "a=bc=d", "block"),
        ("$$\\begin{aligned}\na\n+ b\n\\end{aligned}$$", "a+b", "block"),
        (r"\[\text{5\% of \$1}\]", "5%\xa0of\xa0$1", "block"),
        ("> $$\n> a\n> $$", "a", "block"),
        ("$$\n\\begin{pmatrix}a & b \\\\\nc & d\\end{pmatrix}\n$$", "(abcd)", "block"),
    ],
)
def test_maths_becomes_mathml(source, symbols, display):
    html = typed(source)
    assert texts(html, "math") == [symbols]
    assert elements(html, "math")[0].getAttribute("display") == display


@pytest.mark.parametrize(
    "prose",
    [
        "from $3bn to $7bn, or R$ 9,90, range $20-$30",
        "It costs $5 and $10.",
        "5$ or 6$",
        "$5 or 6$, $5-10$, $5 à 6$",
        "Enter the price ($) and the tax ($)",
        "Revenue ($) = price ($) × units",
        "in ($/kg) or ($/lb), ($M) and ($B)",
        'Type "$" or "$$"',
        "$ = cheap, $$ = moderate, $$$ = dear, $$$$ = very dear",
        "$$ or $$, $$-$$, $$ y $$",
        "$5 = US$ 3.20, and $ 12 = $ 13",
        "1 $ = 0.9 € and 2 $ = 1.8 €",
        "Set $HOME/$USER or ${A}/${B} first",
        "价格是$5，另一个是US$。",
    ],
)
def test_money_and_variables_stay_as_written(prose):
    html = typed(prose)
    assert texts(html, "p") == texts(fed(prose).html(), "p") == [prose]
    assert not elements(html, "math")


@pytest.mark.parametrize(
    "rows",
    [
        [["Month", "Revenue ($)", "Cost ($)"], ["May", "12", "7"]],
        [["Name", "Price", "Food"], ["Luigi", "$$", "Italian"], ["Sakura", "$$", "Japanese"]],
        [["a", "b"], ["$x", "y$"], ["$$x^2", "y^2$$"]],
    ],
)
def test_a_formula_never_crosses_a_cell(rows):
    assert table_of(typed(as_table(rows))) == rows


@pytest.mark.parametrize(
    "source, tag, expected",
    [
        ("- Luigi ($$)\n- Sakura ($$)", "li", ["Luigi ($$)", "Sakura ($$)"]),
        ("- $$\n- x^2\n- $$", "li", ["$$", "x^2", "$$"]),
        ("1. a\n   $$\n2. b=c\n   $$", "li", ["a$$", "b=c$$"]),
        ("- a $$x^2\n  - y^2$$", "li", ["a $$x^2y^2$$", "y^2$$"]),
        ("$$x^2\n\ny^2$$", "p", ["$$x^2", "y^2$$"]),
        ("# a $$x^2\ny^2$$", "h1", ["a $$x^2"]),
        ("[$x](/a) + [y$](/b)", "a", ["$x", "y$"]),
        ("<https://a.test/$x$>", "a", ["https://a.test/$x$"]),
    ],
)
def test_a_formula_never_crosses_an_item_a_paragraph_or_a_link(source, tag, expected):
    assert texts(typed(source), tag) == expected


def test_escaped_signs_are_not_maths():
    assert texts(typed(r"\$a\$ and \[1\] and \<br>"), "p") == ["$a$ and [1] and <br>"]


def test_a_broken_formula_shows_its_source():
    assert texts(typed("$$\nx^\n$$"), "p") == ["$$x^$$"]


def as_table(rows):
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


MONEY = """$ $$ $$$ $$$$ ($) ($$) $5 $1,200.50 $3bn R$9,90 $5-$10 $20–30 $$-$$$ $/kg ($M) (US$) "$"
    $5/month $5+ -$4 €7 £3 ¥900 ~ ~5 ~$40 20~30 $5~$9 ~/data"""
WORDS = "a or and to per Luigi price tax 12 7.5 50% 東京 سعر (net)"


def phrases(more):
    words = st.sampled_from(f"{MONEY} {MONEY} {WORDS} {more}".split())
    pairs = st.lists(st.tuples(words, st.sampled_from([" ", ", ", "; "])), min_size=1, max_size=6)
    return pairs.map(lambda some: "".join(map("".join, some)).rstrip(" ,;"))


# Never both in one phrase, since "$5 - 2 / 10$" is TeX.
PHRASES = phrases("10$ US$") | phrases("- / ×")
LINES = st.lists(PHRASES, min_size=1, max_size=3).map(lambda some: f"Note {' | '.join(some)}")
CELLS = PHRASES | st.sampled_from(["`a || b`", "`ls | wc`", r"yes \| no"])
TABLES = st.integers(1, 4).flatmap(
    lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n), min_size=2, max_size=5)
)


def whole_and_streamed(source, size):
    """The second is the open block, before anything has closed it."""
    assert "<math" not in str(all_ops(split(source, size)))  # not even for a moment
    return render(source), fed(source + "\n", size).html()


@seed(14)
@settings(max_examples=200)
@given(st.lists(LINES, min_size=1, max_size=4), st.sampled_from(["", "- ", "1. ", "> "]), st.data())
def test_text_without_tex_keeps_every_visible_character(lines, marker, data):
    source = "\n".join(marker + line for line in lines)
    for html in whole_and_streamed(source, data.draw(st.integers(1, 20))):
        assert texts(html, "div")[0] == "".join(lines)
        assert len(elements(html, "li")) == (len(lines) if marker in ("- ", "1. ") else 0)


@seed(14)
@settings(max_examples=200)
@given(TABLES, st.integers(1, 20))
def test_a_table_without_tex_keeps_its_shape_and_every_character(rows, size):
    shown = [[cell.strip("`").replace("\\|", "|") for cell in row] for row in rows]
    for html in whole_and_streamed(as_table(rows), size):
        assert table_of(html) == shown
