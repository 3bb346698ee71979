import pytest
from django.urls import reverse
from websockets.exceptions import ConnectionClosed, InvalidStatus

from django_aiui.chat.models import Message
from tests.chat.plays import script


@pytest.mark.parametrize("origin", ["http://elsewhere.example", "http://127.0.0.1:1", "null", None])
def test_a_socket_from_another_origin_is_refused(alice, origin):
    with pytest.raises(InvalidStatus, match="403"):
        alice.socket(headers={"Origin": origin})


def test_a_socket_needs_a_login(site):
    stranger = site.client(anonymous=True)
    for headers in ({}, {"Authorization": "Bearer aiui_wrong"}):
        with pytest.raises(InvalidStatus, match="403"):
            stranger.socket(headers=headers)


def log_out(client):
    client.post(reverse("logout"))


def deactivate(client):
    type(client.user).objects.update(is_active=False)


def change_password(client):
    type(client.user).objects.update(password="another")


def revoke(client):
    client.token.delete()


@pytest.mark.parametrize("sends", [True, False], ids=["sending", "idle"])
@pytest.mark.parametrize("end", [log_out, deactivate, change_password, revoke])
def test_a_socket_closes_when_its_login_ends(site, end, sends):
    client = site.client(token=end is revoke)
    socket = client.socket()
    socket.subscribe()
    end(client)
    with pytest.raises(ConnectionClosed) as closed:
        if sends:
            socket.send("chat", content=script("Hi"), session_id="s")
        assert socket.receive()["code"] == "unauthenticated"
        socket.receive()
    assert closed.value.rcvd.code == 4401
    assert not Message.objects.exists()
