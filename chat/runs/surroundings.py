"""What a run keeps of the request that started it."""

from contextvars import Context

from django.urls import get_script_prefix, set_script_prefix
from django.utils import translation


def fresh_context() -> Context:
    """A context with only the caller's language and URL prefix.

    A task that inherited a view's whole context would lose the ORM once the response was sent.
    """
    context = Context()
    context.run(set_script_prefix, get_script_prefix())
    if language := translation.get_language():
        context.run(translation.activate, language)
    return context
