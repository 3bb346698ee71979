"""Everything besides the text that decides the HTML."""

from functools import lru_cache
from typing import NamedTuple

from django.utils.translation import get_language, gettext

from django_aiui.chat.rendering.markdown.text import escape
from django_aiui.conf import config


class Options(NamedTuple):
    """The hosts that images may come from, and translated labels as HTML."""

    image_hosts: tuple[str, ...]
    copy: str
    image: str
    load_image: str
    this_site: str
    done: str
    not_done: str


def current_options() -> Options:
    return _options(get_language(), tuple(config().IMAGE_HOSTS))


@lru_cache(maxsize=128)
def _options(language: str | None, image_hosts: tuple[str, ...]) -> Options:
    return Options(
        image_hosts,
        copy=escape(gettext("Copy")),
        image=escape(gettext("Image")),
        load_image=escape(gettext("Load image from %(host)s")),
        this_site=escape(gettext("this site")),
        done=escape(gettext("Done")),
        not_done=escape(gettext("Not done")),
    )
