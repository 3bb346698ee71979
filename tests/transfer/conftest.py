import pytest

from tests.transfer.chats import tell_everything


@pytest.fixture
def talker(alice):
    """A client whose session `s` has one of everything."""
    tell_everything(alice)
    return alice
