import pytest
from django.test import Client

from tests.harness.site import make_user


@pytest.fixture
def staff(transactional_db):
    """`staff(*permissions)` is a logged-in test client; its `user` is the member of staff."""

    def log_in(*permissions, **fields):
        client = Client()
        named = [each if "." in each else f"aiui_chat.{each}" for each in permissions]
        client.user = make_user(permissions=named, is_staff=True, **fields)
        client.force_login(client.user)
        return client

    return log_in


@pytest.fixture
def root(staff):
    return staff(is_superuser=True)
