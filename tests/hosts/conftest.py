import pytest

from tests.hosts.installs import INSTALLS, NAMES


@pytest.fixture(scope="module", params=NAMES)
def install(request):
    """The `bin` of an environment that holds the package and only what it depends on."""
    bin = INSTALLS / request.param / "bin"
    if not (bin / "django-aiui").exists():
        pytest.skip(f"{request.param} is not installed: run tests/hosts/installs.py")
    return bin
