import pytest

from tests.client.rig import EMPTY_PAGE, Rig
from tests.harness.processes import ROOT, program


@pytest.fixture(scope="session")
def node_modules():
    folder = ROOT / "examples" / "react" / "node_modules"
    program("node")
    if not folder.is_dir():
        pytest.skip("`npm install` has not been run in examples/react")
    return folder


@pytest.fixture
def open_rig(open_page):
    """`open_rig(client)`: a page with nothing on it yet. `connect()` starts the client."""
    errors = []

    def open_rig(client):
        page = open_page(client, EMPTY_PAGE, bypass_csp=True)
        page.on("pageerror", lambda error: errors.append(str(error)))
        return Rig(page)

    yield open_rig
    assert not errors


@pytest.fixture
def rig(open_rig, alice):
    """Alice's client, online in the session `s`."""
    return open_rig(alice).connect("{storage: localStorage}")
