"""Django's own sessions and users, found by plain SQL.

Every request reads one of each, and building those two queries was half of what it cost.
Anything out of the ordinary is left to Django.
"""

from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User
from django.contrib.sessions.backends import db
from django.db import connection
from django.utils import timezone


def _row(model: Any, key: Any) -> Any:
    table, column = map(connection.ops.quote_name, (model._meta.db_table, model._meta.pk.column))
    return next(iter(model.objects.raw(f"SELECT * FROM {table} WHERE {column} = %s", [key])), None)


class SessionStore(db.SessionStore):
    def load(self) -> dict[str, Any]:
        row = _row(self.model, self.session_key)
        if row and row.expire_date > timezone.now():
            return self.decode(row.session_data)
        return super().load()


class Backend(ModelBackend):
    def get_user(self, user_id: Any) -> Any:
        user = _row(User, user_id) if get_user_model() is User else None
        return user if user and self.user_can_authenticate(user) else super().get_user(user_id)
