"""Tells which of the chat's URLs a path leads to, wherever the site has included them."""

from django.urls import Resolver404, resolve


def route_name(path: str) -> str | None:
    try:
        match = resolve(path)
    except Resolver404:
        return None
    return match.url_name if match.app_names[-1:] == ["aiui"] else None
