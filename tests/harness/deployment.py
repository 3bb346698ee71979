"""Processes that share a database and a data folder of their own, apart from the test's."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg

from tests.harness.processes import ROOT
from tests.harness.site import Site


def at_once(function, items):
    """`function(item)` for each item, in a thread each."""
    items = list(items)
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(function, items))


class Deployment(ExitStack):
    """Two processes, `a` and `b`. With no `database` URL they share a SQLite file."""

    def __init__(self, database="", redis="", *, aiui=None, settings=None, users=100):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="aiui-")))
        self.redis, self.sites = redis, []
        self._database, self._users = database, users
        self._aiui, self._settings = aiui or {}, settings
        self.env = {
            "AIUI_DATA_DIR": str(self.folder),
            "DATABASE_URL": database or f"sqlite:///{self.folder}/shared.sqlite3",
            "REDIS_URL": redis,
        }

    def python(self, *arguments):
        """The output of a process that serves nothing."""
        return subprocess.run(
            [sys.executable, *arguments],
            env={**os.environ, **self.env, "DJANGO_SETTINGS_MODULE": "aiui_site.settings"},
            cwd=ROOT,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            timeout=120,
        ).stdout

    def start(self):
        self.admin, *self._logins = self.python(
            "-m", "tests.harness.seed", str(self._users)
        ).split()
        self.a, self.b = at_once(lambda _: self.add_site(), "ab")
        return self

    def new_site(self, aiui=None, env=None, **options):
        """One more process, yet to be started. The `options` are those of `Site`."""
        site = Site(self._aiui | (aiui or {}), self.env | (env or {}), self._settings, **options)
        self.sites.append(site)
        return self.push(site)

    def add_site(self, aiui=None, **options):
        return self.new_site(aiui, **options).start()

    def new_login(self):
        """The session key of a user who has done nothing yet."""
        return self._logins.pop()

    def person(self, *sites):
        """A new user's client of each site; by default, of `a` and of `b`."""
        login = self.new_login()
        return [site.client_of(login) for site in sites or (self.a, self.b)]

    def connect(self):
        if self._database:
            return psycopg.connect(self._database, autocommit=True)
        path = self.folder / "shared.sqlite3"
        return closing(sqlite3.connect(path, timeout=30, isolation_level=None))

    def sql(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def files(self):
        return {path for path in (self.folder / "files").rglob("*") if path.is_file()}
