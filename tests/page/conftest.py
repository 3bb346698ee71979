import pytest

from tests.page.host.fixtures import boosted, running_shop, shop, shop_settings  # noqa: F401


class Gates:
    """Lets a play go on past a point where it waits."""

    def __init__(self, folder):
        self.folder = str(folder)
        self.open = lambda name: (folder / str(name)).touch()


@pytest.fixture
def gates(tmp_path):
    gates = Gates(tmp_path)
    yield gates
    gates.open("never")


@pytest.fixture
def page(open_page, alice):
    """A new chat, on which nothing may go wrong or ask another host for anything."""
    page = open_page(alice, permissions=["clipboard-read", "clipboard-write"])
    ours = (alice.url, "data:", "blob:", "chrome")
    page.on("request", lambda r: r.url.startswith(ours) or page.problems.append(r.url))
    yield page
    assert page.problems == []
