"""A container that applies ops as markdown.js does, on a real HTML parser."""

from xml.dom import minidom

import html5lib

from django_aiui.chat.rendering.markdown import Stream


def parse(html, context="div"):
    fragment = html5lib.parseFragment(html, container=context, treebuilder="dom")
    fragment.normalize()
    return fragment


def shape(node):
    """A node's children, in a form that compares and prints well."""
    return [
        child.data
        if child.nodeType == child.TEXT_NODE
        else (child.tagName, dict(child.attributes.items()), shape(child))
        for child in node.childNodes
    ]


def elements(html, name="*"):
    holder = minidom.Document().createElement("div")
    holder.appendChild(parse(html))
    return holder.getElementsByTagName(name)


def text_of(node):
    return node.data if node.nodeType == node.TEXT_NODE else "".join(map(text_of, node.childNodes))


def texts(html, name):
    return [text_of(element) for element in elements(html, name)]


class Container:
    def __init__(self):
        self.document = minidom.Document()
        self.root = self.document.createElement("div")

    def apply(self, ops):
        for kind, place, *values in ops:
            if kind == "b":
                self.root.replaceChild(parse(values[0]).firstChild, self.root.childNodes[place])
                continue
            element = self.root
            for _ in range(place):
                element = element.lastChild
            if kind == "t":
                element.appendChild(self.document.createTextNode(values[0]))
                element.normalize()
            elif kind == "h":
                element.appendChild(parse(values[0], element.tagName))
            else:
                self._cut(element, *values)

    def _cut(self, element, nodes, units):
        for _ in range(nodes):
            element.removeChild(element.lastChild)
        if units:
            text = element.lastChild
            text.data = text.data.encode("utf-16-le")[: -2 * units].decode("utf-16-le")
            element.normalize()


def split(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def all_ops(tokens):
    stream = Stream()
    return [*map(stream.feed, tokens), stream.finish()]
