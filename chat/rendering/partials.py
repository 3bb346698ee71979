"""Fills in the templates under `aiui/parts/`."""

from functools import lru_cache
from typing import Any, cast

from django.template import Context, Template
from django.template.loader import get_template
from django.utils.safestring import SafeString
from django.utils.translation import get_language


def fill(partial: str, /, **values: Any) -> SafeString:
    return _render(_template(partial), values)


def fill_cached(partial: str, /, **values: str | bool) -> SafeString:
    """For a partial that comes out alike in many messages, such as a row of buttons."""
    return _remembered(_template(partial), get_language(), tuple(values.items()))


def _template(partial: str) -> Template:
    return cast(Any, get_template(f"aiui/parts/{partial}.html")).template


def _render(template: Template, values: dict[str, Any]) -> SafeString:
    # Numbers here are ids and pixel sizes, which a thousands separator would break.
    return SafeString(template.render(Context(values, use_l10n=False)).strip())


@lru_cache(maxsize=256)
def _remembered(
    template: Template, language: str | None, values: tuple[tuple[str, Any], ...]
) -> SafeString:
    return _render(template, dict(values))
