import pytest

from tests.harness.services import Postgres
from tests.hosts.installs import INSTALLS, NAMES, THIRD_PARTY


def _bin(name):
    bin = INSTALLS / name / "bin"
    if not (bin / "django-aiui").exists():
        pytest.skip(f"{name} is not installed: run tests/hosts/installs.py")
    return bin


@pytest.fixture(scope="module", params=NAMES)
def install(request):
    """The `bin` of an environment that holds the package and only what it depends on."""
    return _bin(request.param)


@pytest.fixture(scope="session")
def third_party():
    """The `bin` of an environment with this checkout, Wagtail, django-otp and django-tenants."""
    return _bin(THIRD_PARTY)


@pytest.fixture(scope="package")
def postgres():
    with Postgres() as server:
        yield server
