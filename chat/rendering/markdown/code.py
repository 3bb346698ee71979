"""Syntax highlighting, by Pygments."""

import re
from functools import cache
from itertools import islice
from time import thread_time

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, get_all_lexers

from django_aiui.chat.rendering.markdown.parser import escape

MAX_COLOURED_CHARS = 30_000
MAX_LEXER_SECONDS = 0.25  # of CPU: several times what ordinary code of that size takes

# A regular expression cannot be interrupted, so only widely used lexers run,
# and not on the long runs that make theirs backtrack.
LANGUAGES = """
    bash batch c clojure cmake console cpp csharp css dart diff django docker elixir erlang
    fortran go graphql groovy haskell html http ini java javascript json jsx julia
    kotlin lua make markdown matlab nginx nix objective-c ocaml perl php postgresql powershell
    protobuf pycon python r ruby rust scala scss solidity sql swift terraform tex toml tsx
    typescript vue xml yaml zig
"""
_NICKNAMES = {"yml": "yaml", "jsonc": "json", "jsonl": "json", "htm": "html", "svg": "xml"}
_LONG_RUN = re.compile(r"^.{1000}|(?<!\s)\s{200}|(?<!\w)\w{200}", re.M)

# The most specific token type that is listed gives the class.
_CLASSES = {
    "Comment": "c",
    "Comment.Preproc": "k",
    "Generic.Deleted": "d",
    "Generic.Heading": "f",
    "Generic.Inserted": "s",
    "Generic.Prompt": "c",
    "Generic.Subheading": "f",
    "Keyword": "k",
    "Keyword.Constant": "n",
    "Keyword.Type": "t",
    "Literal.Number": "n",
    "Literal.String": "s",
    "Name.Attribute": "t",
    "Name.Builtin": "t",
    "Name.Class": "f",
    "Name.Decorator": "f",
    "Name.Function": "f",
    "Name.Tag": "f",
    "Name.Variable": "t",
    "Operator.Word": "k",
}


class LexerTooSlow(Exception):
    pass


def lexer_name(code: str, language: str) -> str | None:
    """The lexer for this code, or None if it stays plain."""
    if not language or len(code) > MAX_COLOURED_CHARS:
        return None
    name = _aliases().get(language.lower())
    return name if name == "json" or not _LONG_RUN.search(code) else None  # JSON's has no regex


def colour(code: str, name: str) -> str:
    kinds, texts = [""], [""]  # runs of tokens that have the same class
    # PHP snippets seldom start with "<?php"; a fence inside Markdown could name any lexer.
    lexer = _lexer_class(name)(startinline=True, handlecodeblocks=False)
    deadline = thread_time() + MAX_LEXER_SECONDS
    tokens = lexer.get_tokens_unprocessed(code + "\n")  # `get_tokens` rewrites the code
    while batch := list(islice(tokens, 16)):
        if thread_time() > deadline:
            raise LexerTooSlow
        for _, token, text in batch:
            if (kind := _class_of(token)) == kinds[-1]:
                texts[-1] += text
            else:
                kinds.append(kind)
                texts.append(text)
    if "".join(texts) != code + "\n" or not texts[-1]:  # a lexer may drop what it cannot read
        return escape(code)
    texts[-1] = texts[-1][:-1]
    return "".join(
        f'<span class="hl-{kind}">{escape(text)}</span>' if kind and text else escape(text)
        for kind, text in zip(kinds, texts, strict=True)
    )


@cache
def _lexer_class(name: str) -> type[Lexer]:
    return find_lexer_class_by_name(name)  # searches a list of all 600


@cache
def _class_of(token: tuple[str, ...]) -> str:
    return _CLASSES.get(".".join(token)) or (_class_of(token[:-1]) if token else "")


@cache
def _aliases() -> dict[str, str]:
    names = set(LANGUAGES.split())
    return _NICKNAMES | {
        alias: name
        for _, aliases, _, _ in get_all_lexers(plugins=False)
        for name in names.intersection(aliases)
        for alias in aliases
    }
