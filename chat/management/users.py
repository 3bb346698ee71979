"""The user and the scope that a command is about."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.management.base import CommandError, CommandParser

from django_aiui.scope import checked_scope, enter_scope


def add_scope_option(parser: CommandParser) -> None:
    parser.add_argument("--scope", help='needed on a site with AIUI["SCOPE"], such as a tenant')


def in_scope(handle: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(handle)
    def scoped(*args: Any, scope: str | None, **options: Any) -> Any:
        try:
            scope = checked_scope(scope)
        except ImproperlyConfigured as error:
            raise CommandError(f"--scope: {error}") from None
        with enter_scope(scope):
            return handle(*args, scope=scope, **options)

    return scoped


def find_user(name: str) -> Any:
    """By the `USERNAME_FIELD` of the site's user model."""
    users = get_user_model()
    try:
        return users._default_manager.get_by_natural_key(name)
    except (users.DoesNotExist, ValidationError, ValueError):
        raise CommandError(f'There is no user whose {users.USERNAME_FIELD} is "{name}".') from None
