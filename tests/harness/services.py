"""A PostgreSQL and a Redis of a test's own, which it may stop and start."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.harness.processes import Process, free_port, program, until


class Redis(Process):
    def __init__(self):
        port = free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
        super().__init__(command, port, cwd=tempfile.gettempdir())


class Postgres(Process):
    def __init__(self, replica_of=None, delay="0"):
        """A replica streams from `replica_of`, and applies each commit `delay` later."""
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb, backup, postgres = (
            program(name, *folders) for name in ("initdb", "pg_basebackup", "postgres")
        )
        self._folder = tempfile.mkdtemp(prefix="aiui-postgres-")
        who = {"cwd": self._folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self._folder, "nobody")
            who["user"] = "nobody"
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8"]
        fill = [initdb, *options]
        if replica_of:
            fill = [backup, "-d", replica_of.url(), "--write-recovery-conf", "--checkpoint=fast"]
        subprocess.run([*fill, "-D", ".", "-N"], check=True, capture_output=True, **who)
        port = free_port()
        command = [postgres, "-D", ".", "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-N", 200]
        super().__init__([*command, "-c", f"recovery_min_apply_delay={delay}"], port, **who)

    def url(self, name="postgres"):
        return f"postgres://postgres@127.0.0.1:{self.port}/{name}"

    def create(self, name):
        """The URL of a new database."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True

    def start(self):
        super().start()
        until(self._answers, timeout=90, every=0.1)
        return self

    def kill(self):
        """As in a crash, but leaving no child process or shared memory behind."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def __exit__(self, *exception):
        super().__exit__(*exception)
        shutil.rmtree(self._folder)
