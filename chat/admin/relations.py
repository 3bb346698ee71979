"""Conditions that stay quick at any size of table.

A few matches are found fastest by their keys, and many by walking the list from its top until the
page is full. Neither database reliably makes that choice, so it is made here.
"""

from typing import Any

from django.db.models import Case, Model, OuterRef, Q, Subquery, Value, When
from django.db.models.lookups import IsNull

from django_aiui.chat.models import Element, Message, Session, ToolCall

FEW = 300


def linked(model: type[Model], other: type[Model], condition: Q) -> Q:
    """The rows of `model` that share a message, or else a session, with a matching `other`."""
    if model is other:
        return condition
    path = _to_session if Session in (model, other) else _to_message
    if (keys := _keys_if_few(other, condition, path(other))) is not None:
        return Q(**{f"{path(model)}__in": keys})
    # The CASE keeps SQLite off the condition's own index, which it would read again for each row.
    # An EXISTS would let PostgreSQL work the subquery out for the whole table.
    own = other._default_manager.filter(
        Case(When(condition, then=True), default=False), **{path(other): OuterRef(path(model))}
    )
    return Q(IsNull(Subquery(own.values(found=Value(1))[:1]), False))


def pinned(model: type[Model], condition: Q) -> Q:
    """The same rows, in a form that can stand in an OR without hiding the others' indexes."""
    keys = _keys_if_few(model, condition, "pk")
    return condition if keys is None else Q(pk__in=keys)


def _keys_if_few(model: type[Model], condition: Q, key: str) -> list[Any] | None:
    keys = list(model._default_manager.filter(condition).values_list(key, flat=True)[: FEW + 1])
    return keys if len(keys) <= FEW else None


def _to_session(model: type[Model]) -> str:
    if model is Session:
        return "pk"
    return "message__session" if model in (ToolCall, Element) else "session"


def _to_message(model: type[Model]) -> str:
    return "pk" if model is Message else "message"
