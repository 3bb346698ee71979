"""Runs the manual's command lines in bash, with this environment's programs on the path."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.harness.processes import Process, program


class Shell:
    def __init__(self, folder, env):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.folder, self.env = folder, {**env, "PATH": path, "no_proxy": "*"}
        self._bash = [program("bash"), "-e", "-o", "pipefail", "-c"]

    def run(self, lines, typed="", **env):
        """What the lines print on stdout. Each must succeed."""
        done = subprocess.run(
            [*self._bash, lines],
            cwd=self.folder,
            env={**os.environ, **self.env, **env},
            input=typed,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def server(self, lines, port, **env):
        """For a `with`: lines of which the last serves on `port`."""
        return _Server([*self._bash, lines], port, self.env | env, self.folder, process_group=0)


class _Server(Process):
    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def kill(self):
        """With its children, such as the one that `runserver` starts."""
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        print(self.log)
