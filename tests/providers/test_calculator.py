import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from django_aiui.providers import ToolError
from django_aiui.providers.tools.builtin import calculator


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("0.1 + 0.2", 0.3),
        ("(1200 * 1.19) / 12", 119),
        ("2^100", str(2**100)),
        ("2^3^2", 512),
        ("-2^2", -4),
        ("3 × 4 − 10 ÷ 5 =", 10),
        ("2³ + 10⁻¹", 8.1),
        ("１２＋３", 15),
        ("15% of 80", 12),
        ("80 * 15%", 12),
        ("7 % 3", 1),
        ("-7 % 3", 2),
        ("-7 // 2", -4),
        ("007 + 1.05", 8.05),
        ("1e3 + 1", 1001),
        ("round(2.675, 2)", 2.68),
        ("sin(pi)", 0),
        ("math.sqrt(16)", 4),
        ("log(8, 2)", 3),
        ("mean([1, 2, 6])", 3),
        ("12345678901234567.25 + 1", "12345678901234568.25"),
    ],
)
def test_works_out(expression, result):
    assert calculator(expression)["result"] == result


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("1/0", "Division by zero"),
        ("9**9**9", "too large"),
        ("factorial(10**9)", "too large"),
        ("sqrt(-1)", "no real value"),
        ("1,000 + 2", "no commas"),
        ("max(1,000, 2)", "no commas"),
        ("200 + 10%", "percentage"),
        ("x + 1", "does not know 'x'"),
        ("open('a')", "does not know 'open'"),
        ("(1).real", "not an arithmetic"),
        ("'a' * 9", "not an arithmetic"),
        ("", "not an arithmetic"),
        ("1+" * 2000, "over 2000 characters"),
    ],
)
def test_names_the_cause_of_a_refusal(expression, cause):
    with pytest.raises(ToolError, match=cause):
        calculator(expression)


@given(
    st.integers(-(10**40), 10**40),
    st.integers(1, 10**40),
    st.sampled_from(["+", "-", "*", "//", "%"]),
)
def test_agrees_with_python_on_whole_numbers(left, right, sign):
    expression = f"({left}) {sign} {right}"
    assert int(calculator(expression)["result"]) == eval(expression)


PIECES = [
    "0",
    "1",
    "9",
    "99",
    ".5",
    "e",
    "pi",
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "^",
    "(",
    ")",
    ",",
    "²",
    "sqrt(",
    "log(",
    "exp(",
    "round(",
    "factorial(",
    "max(",
    "\x00",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=10))
def test_any_text_gives_strict_json_or_a_refusal(expression):
    try:
        result = calculator(expression)
    except ToolError as error:
        assert str(error)
    else:
        assert json.loads(json.dumps(result, allow_nan=False)) == result
