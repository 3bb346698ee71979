import dataclasses
import enum
import itertools
import uuid
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import PurePosixPath

import numpy
import orjson
import pydantic
import pytest
from django.contrib.auth.models import User
from django.utils.safestring import mark_safe
from django.utils.translation import gettext_lazy
from hypothesis import given, settings
from hypothesis import strategies as st

from django_aiui import values
from django_aiui.values import strict_json


@dataclasses.dataclass
class Line:
    price: Decimal


class Login(pydantic.BaseModel):
    name: str
    password: pydantic.SecretStr


class Size(enum.IntEnum):
    LARGE = 3


class Opaque:
    def __init__(self):
        self.api_key = "secret"

    def __str__(self):
        return "a client"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Decimal("9.90"), "9.90"),
        (datetime(2026, 1, 2, 3, 4, tzinfo=UTC), "2026-01-02T03:04:00+00:00"),
        (date(2026, 1, 2), "2026-01-02"),
        (timedelta(hours=1), "P0DT01H00M00S"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ({10, 9, 1}, [1, 9, 10]),
        (gettext_lazy("Hello"), "Hello"),
        (mark_safe("<b>"), "<b>"),
        ([float("nan"), float("inf"), 1.5], [None, None, 1.5]),
        (2**64, "18446744073709551616"),
        ({"a\0b": "\ud83d", 1: 2, None: 3}, {"ab": "\ufffd", "1": 2, "None": 3}),
        ({1: "number", "1": "text"}, {"1": "number", "1 (1)": "text"}),
        (Line(Decimal(2)), {"price": "2"}),
        (Login(name="a", password="b"), {"name": "a", "password": "**********"}),
        (namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
        (Size.LARGE, 3),
        ({"a": 1}.items(), [["a", 1]]),
        (numpy.array([[1.0, numpy.nan]]), [[1.0, None]]),
        (numpy.int64(4), 4),
        (PurePosixPath("/a/b"), "/a/b"),
        ([b"text", b"\xff\xfe"], ["text", "[2 bytes]"]),
        (Opaque(), "a client"),
    ],
)
def test_a_python_value_becomes_plain_json(value, expected):
    result = strict_json(value)
    assert result == expected
    assert type(result) is type(expected)


def test_a_model_instance_is_named_and_never_dumped(db):
    user = User.objects.create_user("ada", "ada@example.com", "hunter2")
    named = {"model": "auth.user", "pk": user.pk, "label": "ada"}
    assert strict_json([user, User.objects.all(), User.objects]) == [named, [named], [named]]
    assert strict_json(User.objects.values("username")) == [{"username": "ada"}]


def test_a_cycle_is_cut_and_a_repeat_is_kept():
    shared = [1]
    loop = {"a": shared, "b": shared}
    loop["self"] = loop
    assert strict_json(loop) == {"a": [1], "b": [1], "self": "[circular]"}


def test_deep_nesting_is_cut_where_it_can_still_be_encoded():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert b"nested too deeply" in orjson.dumps(strict_json(deep))


def test_an_endless_generator_is_cut(monkeypatch):
    monkeypatch.setattr(values, "MAX_ITEMS", 100)
    assert strict_json(itertools.count())[-2:] == [99, "[too many items]"]


LEAVES = st.one_of(
    st.none(),
    st.floats(),
    st.integers(),
    st.integers(0, 5000).map(lambda digits: 10**digits if digits < 4000 else -(2**70)),
    st.decimals(allow_nan=False),
    st.datetimes(),
    st.binary(),
    st.text(st.sampled_from("a\0\ud83d\ude00é")),
)


@settings(derandomize=True, deadline=None)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(LEAVES, inner)))
def test_anything_can_be_encoded_and_is_then_stable(value):
    result = strict_json(value)
    encoded = orjson.dumps(result)
    assert orjson.loads(encoded) == result == strict_json(result)
    assert b"\\u0000" not in encoded
