import runpy
import subprocess

import pytest

from tests.harness.processes import ROOT


def test_the_committed_types_are_those_of_the_python_definitions():
    generator = runpy.run_path(str(ROOT / "scripts" / "typescript.py"))
    committed = generator["TARGET"].read_text(encoding="utf-8")
    assert committed == generator["declarations"](), "run `python scripts/typescript.py`"


@pytest.mark.parametrize("project", ["examples/react", "tests/client"])
def test_the_example_and_the_client_agree_with_the_types(node_modules, project):
    command = [node_modules / ".bin" / "tsc", "--project", ROOT / project]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
