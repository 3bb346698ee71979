import pytest


@pytest.fixture
def settings_without_limits(settings):
    settings.AIUI = {"LIMITS": {"messages_per_minute": None}}
