"""Writes of many rows at a cost that `bulk_update` cannot reach."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models

Values = Mapping[str, Any]


def update_rows(model: type[models.Model], changes: Sequence[tuple[Values, Values]]) -> int:
    """For each pair, give the row that matches the first the values of the second.

    All pairs name the same fields in the same order. Returns how many rows matched.
    """
    if not changes:
        return 0
    connection = connections[DEFAULT_DB_ALIAS]
    quote, meta = connection.ops.quote_name, model._meta
    keys, columns = ([meta.get_field(name) for name in names] for names in changes[0])
    fields: list[Any] = [*columns, *keys]
    equals = [f"{quote(field.column)} = %s" for field in fields]
    statement = (
        f"UPDATE {quote(meta.db_table)} SET {', '.join(equals[: len(columns)])}"
        f" WHERE {' AND '.join(equals[len(columns) :])}"
    )
    rows = ((*values.values(), *match.values()) for match, values in changes)
    with connection.cursor() as cursor:
        cursor.executemany(
            statement,
            [
                [f.get_db_prep_save(v, connection) for f, v in zip(fields, row, strict=True)]
                for row in rows
            ],
        )
        return cursor.rowcount
