"""How a user's sessions go when the user does."""

from typing import Any

from django.contrib.admin.utils import NestedObjects
from django.db import models
from django.db.models.deletion import Collector

LISTED = 20


def cascade_briefly(collector: Any, field: Any, sessions: Any, using: str) -> None:
    """`CASCADE`, but the admin's confirmation page counts the sessions and names only a few.

    Left alone, it would list every message, and ask for the right to delete each.
    """
    if not isinstance(collector, NestedObjects):
        models.CASCADE(collector, field, sessions, using)
        return
    rows = list(sessions)
    # Raises if a host's foreign key protects one of our rows, which the page then names.
    Collector(using).collect(rows, fail_on_restricted=False)
    collector.model_objs[field.model].update(rows)
    collector.collect(
        rows[:LISTED], source=field.related_model, source_attr=field.name, collect_related=False
    )
