import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def node_modules():
    folder = ROOT / "examples" / "react" / "node_modules"
    if not shutil.which("node"):
        pytest.skip("Node is not installed")
    if not folder.is_dir():
        pytest.skip("`npm install` has not been run in examples/react")
    return folder
