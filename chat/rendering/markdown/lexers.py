"""Pygments' lexers, made to try only the rules that can match the next character.

A lexer tries each rule of its state in turn, some forty for a name in Python. Leaving out the
hopeless ones gives the same tokens several times sooner. Neither Pygments' table of rules nor
`re`'s parse trees are public, so a test compares the tokens in every language.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_Rule = tuple[Any, Any, Any]  # a pattern's `match`, the token or callback, the next state

_FEW_RULES = 6  # trying them all is as quick as choosing
_NOTHING, _UNKNOWN = object(), object()  # what a pattern may start with, besides a character

_idle: defaultdict[str, list["Lexer"]] = defaultdict(list)


@contextmanager
def borrowed_lexer(name: str) -> Iterator["Lexer"]:
    """A lexer that no other thread is using, since it changes its rules as it reads."""
    try:
        lexer = _idle[name].pop()
    except IndexError:
        lexer = _new_lexer(name)
    try:
        yield lexer
    finally:
        _idle[name].append(lexer)


def _new_lexer(name: str) -> "Lexer":
    from pygments.lexers import get_lexer_by_name

    # PHP snippets seldom start with "<?php"; a fence inside Markdown could name any lexer.
    lexer: Any = get_lexer_by_name(name, startinline=True, handlecodeblocks=False)
    states = getattr(lexer, "_tokens", {})  # a few lexers have no rules
    lexer._tokens = {state: _narrowing(rules) for state, rules in states.items()}
    return lexer


def _narrowing(rules: list[_Rule]) -> list[_Rule]:
    """A state whose first rule never matches, but puts those that might after itself."""
    if len(rules) < _FEW_RULES:
        return rules
    openings = [_opening(match.__self__) for match, _, _ in rules]

    @lru_cache(maxsize=256)
    def rules_for(character: str) -> list[_Rule]:
        pairs = zip(rules, openings, strict=True)
        return [rule for rule, opening in pairs if not opening or opening.match(character)]

    def look_ahead(text: str, position: int, end: int = 0) -> None:
        state[1:] = rules_for(text[position : position + 1])

    state: list[_Rule] = [(look_ahead, None, None)]
    return state


@cache
def _opening(pattern: re.Pattern[str]) -> re.Pattern[str] | None:
    """A pattern for the first character of any match, or None if that could be anything."""
    tree = _parser.parse(pattern.pattern, pattern.flags)
    firsts = _firsts(tree)
    if _NOTHING in firsts or _UNKNOWN in firsts:
        return None
    choice = _parser.BRANCH, (None, [_parser.SubPattern(tree.state, [first]) for first in firsts])
    return _compiler.compile(_parser.SubPattern(tree.state, [choice]), pattern.flags)


def _firsts(nodes: Any) -> list[Any]:
    """The nodes that may take the first character, with `_NOTHING` if none has to."""
    found: list[Any] = []
    firsts: list[Any]
    for kind, value in nodes:
        match kind.name, value:
            case "LITERAL" | "NOT_LITERAL" | "IN" | "ANY", _:
                firsts = [(kind, value)]
            case "AT" | "ASSERT" | "ASSERT_NOT", _:
                firsts = [_NOTHING]
            case "BRANCH", (_, branches):
                firsts = [first for branch in branches for first in _firsts(branch)]
            case "SUBPATTERN", (_, 0, 0, group):  # with no flags of its own
                firsts = _firsts(group)
            case "MIN_REPEAT" | "MAX_REPEAT", (least, _, repeated):
                firsts = _firsts(repeated) + ([] if least else [_NOTHING])
            case _:
                firsts = [_UNKNOWN]
        found += [first for first in firsts if first is not _NOTHING]
        if _NOTHING not in firsts:
            return found
    return [*found, _NOTHING]
