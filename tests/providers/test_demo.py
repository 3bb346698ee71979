from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from django_aiui.providers.demo import DemoAgent
from django_aiui.providers.demo.reading import chart_arguments, find_sum
from django_aiui.testing import run_turn
from tests.providers.replies import cards


@pytest.fixture
def send(user):
    return partial(run_turn, user=user, provider=DemoAgent(delay=0))


def test_every_starter_works_and_says_that_it_is_scripted(send):
    replies = [send(str(starter)) for starter in DemoAgent.starters]
    assert all("scripted" in each.content and "AIUI_MODEL" in each.content for each in replies)
    made = [(card.name, len(card.elements)) for each in replies for card in cards(each)]
    assert made == [("calculator", 0), ("chart", 1), ("chart", 1)]


@pytest.mark.parametrize(
    ("message", "answer"),
    [
        ("What's 15% of $1,200?", "**180**"),
        ("12 x 4", "**48**"),
        ("2 plus 2, please", "**4**"),
        ("calculate 10-3.", "**7**"),
        ("1/0", "Division by zero"),
        ("I am 30 and we met on 2024-01-05", "not a language model"),
    ],
)
def test_calculates_what_was_typed(send, message, answer):
    assert answer in send(message).content


@pytest.mark.parametrize(
    ("message", "labels", "values"),
    [
        ("chart 3 5 -2", ["1", "2", "3"], [3, 5, -2]),
        ("plot 100,200,300", ["1", "2", "3"], [100, 200, 300]),
        ("Draw a line chart of 10, 20 and 15", ["1", "2", "3"], [10, 20, 15]),
        ("Jan: 1, Feb: 2, Mar: 4", ["Jan", "Feb", "Mar"], [1, 2, 4]),
        ("chart of sales: 2021 $1,500, 2022 $7.5", ["2021", "2022"], [1500, 7.5]),
        ("chart\nmonth,sales\nJan,5\nFeb,7", ["Jan", "Feb"], [5, 7]),
        ("Q1 5 Q2 8 Q3 9", ["Q1", "Q2", "Q3"], [5, 8, 9]),
    ],
)
def test_charts_what_was_typed(send, message, labels, values):
    [card] = cards(send(message))
    assert (card.status, card.args["labels"], card.args["values"]) == ("done", labels, values)


PIECES = ["chart ", "1", "100", "9" * 400, ",", ".", ":", "\n", "-", " ", "a", "$", "%", " and "]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_message_gives_matching_labels_and_values(message):
    found = chart_arguments(message, must_ask=bool(find_sum(message)))
    assert found is None or len(found["labels"]) == len(found["values"]) >= 2
