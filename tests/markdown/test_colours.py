import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pygments.lexers import get_lexer_by_name

from django_aiui.chat.rendering.markdown import highlight
from django_aiui.chat.rendering.markdown.code import LANGUAGES
from django_aiui.chat.rendering.markdown.lexers import borrowed_lexer

CODE = r"""#!/bin/sh
@cache
def total(prices: list[float], 税=0.2e3) -> float:  # naïve
    return f"{sum(prices):.2f}\n" if prices else None
export const f = async (a, ...b) => `${a}` + /x+/g.exec('b') ?? 0x1F; // done
#include <stdio.h>
/* C */ static int main(void) { printf("%d", 'c'); return -1; }
SELECT Count(*) FROM "orders" WHERE id <> 7; -- rows
<a href="/x" :class='y'>{{ name|upper }} &amp; {% if a %}</a><!-- end -->
.card > a:hover { color: #fff; margin: 0 1.5em !important }
[tool]
key: [yes, ~, "Привет"]
for f in $(ls *.txt); do echo "$f" ${HOME} >&2; done
\section{One} $x^2$ (defn f [x] :key) fn f<'a>(x: &'a str) -> u8 {}
"""


@pytest.mark.parametrize("name", LANGUAGES.split())
def test_a_lexer_gives_the_tokens_that_pygments_own_does(name):
    own = get_lexer_by_name(name, startinline=True, handlecodeblocks=False)
    sample = Path(__file__).with_name("sample.md").read_text("utf-8")
    with borrowed_lexer(name) as lexer:
        for code in [sample, CODE, *CODE.splitlines(keepends=True)]:
            tokens = list(lexer.get_tokens_unprocessed(code))
            assert tokens == list(own.get_tokens_unprocessed(code))


def test_threads_colour_code_at_the_same_time():
    def drawn(number):  # the number keeps it out of the cache
        return highlight(f"# run-{number}\n{CODE * 3}", "python").replace(f"run-{number}", "")

    alone, interval = drawn(0), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(drawn, range(1, 20))) == {alone}
    finally:
        sys.setswitchinterval(interval)
