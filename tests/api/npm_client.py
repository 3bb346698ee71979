import json
import subprocess
from pathlib import Path

import pytest

from tests.harness.processes import program

HERE = Path(__file__).parent


def converse(client, *steps, thread="s", path="api/ag-ui"):
    """Each step's `events`, `error` and `messages`, as npm's client saw them."""
    if not (HERE / "node_modules").is_dir():
        pytest.skip("run `npm install --no-package-lock` in tests/api")
    steps = [step if isinstance(step, dict) else {"say": step} for step in steps]
    job = {"url": f"{client.url}/{path}", "token": client.secret, "threadId": thread}
    command = [program("node"), HERE / "ag_ui.js", json.dumps({**job, "steps": steps})]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    print(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])
