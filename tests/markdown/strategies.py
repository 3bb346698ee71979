"""Texts made of the pieces that a Markdown parser trips on."""

from hypothesis import strategies as st

PIECES = [
    *["\n", "\n", "\n\n", "\n\n", "\r\n", "\r", " ", " ", "  ", "    ", "\t"],
    *[
        "word",
        "two words ",
        "東京。",
        "مرحبا",
        "😀",
        "42",
        "\0",
        "\ud800",
        "\ufdd00\ufdd1",
        "\ufeff",
        "&#xfdd4;",
    ],
    *["*", "**", "_", "~", "~~", "`", "\\", "&", "&amp;", "&#13;", "&#xfdd0;0&#xfdd1;", '"', "'"],
    *["\n- ", "\n1. ", "\n  - ", "\n- [x] ", "\n> ", "\n# ", "\n### ", "\n===", "\n---", "-"],
    *["```", "\n```\n", "\n````\n", "\n~~~\n", "\n```python\ndef f(): ", "\n   ```js\n"],
    *["|", "\n| a | b |\n|:-|-:|\n", "| 1 | 2 |\n", "\\|", "<br>", "<", ">", "<div>", "<!--"],
    *["[", "]", "(", ")", "[a]", "\n[a]: /url\n", "![alt](", "](", "https://x.test/~a", "a@b.test"],
    *["$", "$$", "$x^2$", "\n$$\na\n=\nb\n$$\n", "\\(", "\\)", "\\[", "\\]", "\\frac{a}{b}", "$5"],
]

ATTACKS = [
    "<script>alert(1)</script>",
    "<img src=//x.test onerror=alert(1)>",
    '" onclick="alert(1)',
    "[a](javascript:alert(1))",
    "[a](JaVa&#x53;cript&colon;alert(1))",
    "[a](<java\tscript:alert(1)>)",
    "<javascript:alert(1)>",
    "\n[a]: vbscript:x\n",
    '\n[b]: /b "&#xfdd0;0&#xfdd1;"\n\n[b]',
    "[a](data:text/html,x)",
    "![a](//x.test/a.png)",
    "![a][a]",
    "![a $(]$ b](/x) ![a \\(]\\) b](/x)",
    "![$x$<br>](/logout '$x$<br>')",
    "[<https://x.test>](https://y.test)",
    '\n```"><script>\n',
    r"$\text{<script>alert(1)</script>}$",
    r"$\text{&#60;img src=x&#62;}$",
    r"$\href{javascript:alert(1)}{x}$",
    r"$\style{background:url(//x.test)}{x}$",
    r'$\class{aiui-code}{x}\color{"><b>}{x}$',
    r'$\hspace{"onclick="x}$',
]


def markdown(pieces=PIECES, max_size=40):
    return st.lists(st.sampled_from(pieces), max_size=max_size).map("".join)


@st.composite
def tokens(draw):
    text = draw(markdown())
    cuts = sorted(draw(st.lists(st.integers(0, len(text)), max_size=60)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


# Each is one block that is far longer than the part of it that a stream parses.
LONG_BLOCKS = {
    "code": lambda n: "```python\n" + "total = price(1) * 2  # <b>\n" * n + "```",
    "table": lambda n: "| item | count |\n|---|--:|\n" + "| **tea** pot | 12 |\n" * n,
    "list": lambda n: "- an *item* of the list\n" * n,
    "loose list": lambda n: "1. an item\n\n   with more\n\n" * n,
    "nested list": lambda n: "- top\n" + "  - an inner `item`\n" * n,
    "code in a list": lambda n: "1. Run:\n   ```sh\n" + "   rm build/*.o # *a*\n" * n + "   ```",
    "quote": lambda n: "> a quoted **line** of text\n" * n,
    "paragraph": lambda n: "some **bold** and `code` words " * n,
    "lines": lambda n: "a line of a long poem\n" * n,
    "word": lambda n: "abcdefghij_klmnopqrst" * n,
}
