"""How a user's sessions go when the user does."""

from collections import defaultdict
from typing import Any

from django.contrib.admin.utils import NestedObjects
from django.db import models
from django.db.models.deletion import Collector

LISTED = 20
OUR_APPS = ("aiui_chat", "aiui_media")


def cascade_briefly(collector: Any, field: Any, sessions: Any, using: str) -> None:
    """`CASCADE`, but the admin's confirmation page counts the sessions and names only a few.

    Left alone, it would list every message, and ask for the right to delete each.
    """
    if not isinstance(collector, NestedObjects):
        models.CASCADE(collector, field, sessions, using)
        return
    rows, below = list(sessions), Collector(using)
    try:
        below.collect(rows)  # The page itself catches a ProtectedError, and names its rows.
    except models.RestrictedError as error:
        # These are no obstacle if they go with the user too, which only the page's collector knows.
        for row in error.restricted_objects:
            collector.add_restricted_objects(field, [row])
    collector.model_objs[field.model].update(rows)
    collector.collect(
        rows[:LISTED], source=field.related_model, source_attr=field.name, collect_related=False
    )
    for found in rows_by_model(below).values():
        collector.collect(list(found), collect_related=False)


def rows_by_model(collector: Any, *ours: type[models.Model]) -> dict[Any, set[models.Model]]:
    """The host's rows that `collector` would delete, and those of the models `ours`."""
    found = defaultdict(set)
    for model, rows in [*collector.data.items(), *((q.model, q) for q in collector.fast_deletes)]:
        if model in ours or model._meta.app_label not in OUR_APPS:
            found[model].update(rows)
    return found
