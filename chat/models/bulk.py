"""Plain statements for the paths that every turn takes, each for any number of rows.

Building a query in the ORM costs several times what running it does. And each statement, or
each row of `executemany`, makes its thread wait for the GIL behind a busy event loop.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from django.db import connections, models, router

Values = Mapping[str, Any]


class _Table:
    def __init__(self, model: type[models.Model]) -> None:
        self.connection: Any = connections[router.db_for_write(model)]
        self.name = self.connection.ops.quote_name(model._meta.db_table)
        self._meta = model._meta

    def fields(self, names: Iterable[str]) -> list[Any]:
        return [self._meta.get_field(name) for name in names]

    def column(self, field: Any) -> str:
        return self.connection.ops.quote_name(field.column)

    def prepared(self, fields: Sequence[Any], rows: Iterable[Iterable[Any]]) -> list[Any]:
        connection = self.connection
        cells = (cell for row in rows for cell in zip(fields, row, strict=True))
        return [field.get_db_prep_value(value, connection) for field, value in cells]

    def execute(self, statement: str, values: list[Any]) -> int:
        with self.connection.cursor() as cursor:
            cursor.execute(statement, values)
            return cursor.rowcount


def tuples(marks: Sequence[str], count: int) -> str:
    return ", ".join([f"({', '.join(marks)})"] * count)


def select_rows(
    model: type[models.Model], names: Sequence[str], **where: Collection[Any] | None
) -> list[list[Any]]:
    """The fields `names` of the rows where each named field is among its values, or is null."""
    if any(among is not None and not among for among in where.values()):
        return []
    table, tests, values = _Table(model), [], []
    for field, among in zip(table.fields(where), where.values(), strict=True):
        test = "IS NULL" if among is None else f"IN {tuples(['%s'] * len(among), 1)}"
        tests.append(f"{table.column(field)} {test}")
        values += table.prepared([field], zip(among or ()))
    fields, connection = table.fields(names), table.connection
    columns = ", ".join(map(table.column, fields))
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {columns} FROM {table.name} WHERE {' AND '.join(tests)}", values)
        rows = [list(row) for row in cursor.fetchall()]
    for place, field in enumerate(fields if rows else ()):
        column = field.get_col(model._meta.db_table)
        for convert in connection.ops.get_db_converters(column) + column.get_db_converters(
            connection
        ):
            for row in rows:
                row[place] = convert(row[place], column, connection)
    return rows


def insert_rows(rows: Sequence[models.Model]) -> None:
    """Insert instances of one model that have their primary keys."""
    if not rows:
        return
    table, fields = _Table(type(rows[0])), rows[0]._meta.concrete_fields
    columns = ", ".join(map(table.column, fields))
    values = ([getattr(row, field.attname) for field in fields] for row in rows)
    marks = tuples(["%s"] * len(fields), len(rows))
    table.execute(
        f"INSERT INTO {table.name} ({columns}) VALUES {marks}", table.prepared(fields, values)
    )


def update_rows(model: type[models.Model], changes: Sequence[tuple[Values, Values]]) -> int:
    """For each pair, give the row that matches the first the values of the second.

    All pairs name the same fields in the same order. Returns how many rows matched.
    """
    if not changes:
        return 0
    table = _Table(model)
    keys, columns = map(table.fields, changes[0])
    fields, connection = [*keys, *columns], table.connection
    # PostgreSQL cannot tell the types in VALUES. SQLite needs none, and would mangle a cast date.
    typed = connection.vendor == "postgresql"
    marks = [f"%s::{field.cast_db_type(connection)}" if typed else "%s" for field in fields]
    equals = [f"{table.column(field)} = new.column{place}" for place, field in enumerate(fields, 1)]
    statement = (
        f"UPDATE {table.name} SET {', '.join(equals[len(keys) :])}"
        f" FROM (VALUES {tuples(marks, len(changes))}) AS new"
        f" WHERE {' AND '.join(equals[: len(keys)])}"
    )
    rows = ((*match.values(), *values.values()) for match, values in changes)
    return table.execute(statement, table.prepared(fields, rows))
