import pytest

from django_aiui.testing.model_server import ModelServer


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server
    assert not server.rejected
