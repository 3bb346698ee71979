"""How a user's sessions go when the user does."""

from typing import Any

from django.contrib.admin.utils import NestedObjects
from django.db import models

LISTED = 20


def cascade_briefly(collector: Any, field: Any, sessions: Any, using: str) -> None:
    """`CASCADE`, but the admin's confirmation page counts the sessions and names only a few.

    Left alone, it would list every message, and ask for the right to delete each.
    """
    if not isinstance(collector, NestedObjects):
        models.CASCADE(collector, field, sessions, using)
        return
    rows = list(sessions)
    collector.model_objs[field.model].update(rows)
    collector.collect(
        rows[:LISTED], source=field.related_model, source_attr=field.name, collect_related=False
    )
