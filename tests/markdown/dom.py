"""Reads HTML with a real parser, and feeds streams."""

from xml.dom import minidom

import html5lib

from django_aiui.chat.rendering.markdown import Stream, render


def elements(html, name="*"):
    holder = minidom.Document().createElement("div")
    holder.appendChild(html5lib.parseFragment(html, treebuilder="dom"))
    return holder.getElementsByTagName(name)


def text_of(node):
    return node.data if node.nodeType == node.TEXT_NODE else "".join(map(text_of, node.childNodes))


def texts(html, name):
    return [text_of(element) for element in elements(html, name)]


def table_of(html):
    return [[text_of(cell) for cell in row.childNodes] for row in elements(html, "tr")]


def fed(text, size=1):
    stream = Stream()
    for token in split(text, size):
        stream.feed(token)
    return stream


def typed(text):
    """The HTML, once it is known to be what a character at a time ends as too."""
    stream = fed(text)
    stream.finish()
    assert stream.html() == render(text)
    return render(text)


def split(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def all_ops(tokens):
    stream = Stream()
    return [*map(stream.feed, tokens), stream.finish()]
