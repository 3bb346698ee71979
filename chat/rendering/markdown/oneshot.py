"""Whole texts as HTML, remembered, since every page load draws the same messages again."""

from django.utils.safestring import SafeString

from django_aiui.chat.rendering.markdown.blocks import Splitter
from django_aiui.chat.rendering.markdown.caching import remembered
from django_aiui.chat.rendering.markdown.document import Document
from django_aiui.chat.rendering.markdown.options import Options, current_options
from django_aiui.chat.rendering.markdown.renderer import Renderer
from django_aiui.chat.rendering.markdown.text import clean


def render(text: str) -> SafeString:
    """Markdown as safe HTML, to go inside an element of class `aiui-md`."""
    return _draw(text, None, current_options())


def highlight(code: str, language: str | None = "") -> SafeString:
    """A code block, as a fence gets it. Long code and unknown languages stay plain."""
    return _draw(code, language or "", current_options())


@remembered(megabytes=16)
def _draw(text: str, language: str | None, options: Options) -> SafeString:
    """`language` is None for Markdown."""
    if language is not None:
        return SafeString(Renderer(options).code(clean(text), clean(language)))
    splitter, document = Splitter(), Document(options)
    for block in splitter.feed(clean(text)) + splitter.finish():
        document.add(block)
    document.resolve()
    return SafeString("".join(document.blocks))
