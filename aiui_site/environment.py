"""Reads the environment variables that can be mistyped, and names the one that is."""

import os
import warnings
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from aiui_site.data_dir import sqlite_file
from aiui_site.pool import DEFAULT_SIZE, pool_options

SQLITE_OPTIONS = {
    "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    "transaction_mode": "IMMEDIATE",
    "timeout": 30,
}


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def url(name: str, schemes: set[str], example: str) -> SplitResult | None:
    if not variable(name):
        return None
    with suppress(ValueError):
        parts = urlsplit(variable(name))
        parts.port  # noqa: B018 (raises for a port that is no number)
        if parts.scheme in schemes and (parts.hostname or parts.scheme == "unix"):
            return parts
    raise _not_a_url(name, example)


def require_extra(name: str, extra: str, module: str) -> None:
    if not find_spec(module):
        raise ImproperlyConfigured(
            f"{name} needs the {extra} extra. In a checkout: pip install '.[{extra}]'"
        )


def database(data_dir: Path) -> dict[str, Any]:
    if variable("DATABASE_URL"):
        chosen = _database_at(variable("DATABASE_URL"))
    else:
        chosen = {"ENGINE": "django.db.backends.sqlite3", "NAME": sqlite_file(data_dir)}
    if "sqlite" in chosen["ENGINE"]:
        chosen["OPTIONS"] = SQLITE_OPTIONS | chosen.get("OPTIONS", {})
    elif "postgres" in chosen["ENGINE"]:
        require_extra("DATABASE_URL", "postgres", "psycopg")
        chosen["OPTIONS"] = options = {"connect_timeout": 5} | chosen.get("OPTIONS", {})
        # Django allows no pool together with persistent connections.
        size = options.pop("pool", 0 if chosen.get("CONN_MAX_AGE") else DEFAULT_SIZE)
        if not isinstance(size, int):
            raise ImproperlyConfigured("In DATABASE_URL, pool= is a number of connections, or 0.")
        if size:
            require_extra("DATABASE_URL", "postgres", "psycopg_pool")
            options["pool"] = pool_options(size)
    return chosen


def _database_at(address: str) -> dict[str, Any]:
    # django-environ warns of a missing scheme with the whole address, password and all.
    with suppress(ValueError, Warning), warnings.catch_warnings(action="error"):
        chosen = environ.Env.db_url_config(address)
        if chosen["ENGINE"].startswith("django.db.backends."):
            return chosen
    raise _not_a_url("DATABASE_URL", "postgres://user:password@host:5432/name")


def _not_a_url(name: str, example: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(
        f"{name} must be a URL like {example}, with any special characters percent-encoded."
    )
