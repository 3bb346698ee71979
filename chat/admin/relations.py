"""Narrows one model's rows by a condition on another's, at any size of table."""

from django.db.models import Exists, Model, OuterRef, Q

from django_aiui.chat.models import Element, Message, Session, ToolCall

FEW = 300


def linked(model: type[Model], other: type[Model], condition: Q) -> Q:
    """The rows of `model` that share a message, or else a session, with a matching `other`."""
    if model is other:
        return condition
    path = _to_session if Session in (model, other) else _to_message
    matching = other._default_manager.filter(condition)
    # A few matches are found fastest by their keys, and many by walking the list from its top.
    # SQLite never makes that choice itself.
    keys = list(matching.values_list(path(other), flat=True)[: FEW + 1])
    if len(keys) <= FEW:
        return Q(**{f"{path(model)}__in": keys})
    return Q(Exists(matching.filter(**{path(other): OuterRef(path(model))})))


def _to_session(model: type[Model]) -> str:
    if model is Session:
        return "pk"
    return "message__session" if model in (ToolCall, Element) else "session"


def _to_message(model: type[Model]) -> str:
    return "pk" if model is Message else "message"
