import pytest
from asgiref.sync import sync_to_async
from django.db import connections
from django.test import Client

from django_aiui.chat.models import Message
from django_aiui.chat.owners import Owner
from django_aiui.chat.store.sessions import open_session
from django_aiui.media.intake import Intake


@pytest.fixture
def folder(settings, tmp_path):
    """The files in this test's own storage."""
    settings.AIUI = {"DATA_DIR": tmp_path}
    return lambda: sorted(path for path in (tmp_path / "files").rglob("*") if path.is_file())


@pytest.fixture
def owner(transactional_db, django_user_model):
    return Owner.of_user(django_user_model.objects.create_user("media-owner"))


@pytest.fixture
def reply(owner, folder):
    return Message.objects.create(session=open_session(owner, "s"), depth=0, role="assistant")


@pytest.fixture
async def intake(reply):
    yield Intake(reply.session_id, reply.pk, check_room=lambda size: None)
    await sync_to_async(connections.close_all)()  # Of the thread behind the async ORM.


@pytest.fixture
def web(owner, folder):
    """The owner's browser."""
    client = Client()
    client.force_login(owner.user)
    return client
