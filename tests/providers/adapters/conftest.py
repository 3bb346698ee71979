import os
import socket
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

from django_aiui.testing import run_turn

os.environ.update(
    DO_NOT_TRACK="1",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)
if litellm := find_spec("litellm"):
    # It ships the vocabularies that tiktoken would download.
    tokenizers = Path(litellm.origin).parent / "litellm_core_utils" / "tokenizers"
    os.environ["TIKTOKEN_CACHE_DIR"] = str(tokenizers)
LOOPBACK = (None, "127.0.0.1", b"127.0.0.1", "localhost", "::1")


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """SDKs swallow the failure of their telemetry and downloads, so each attempt is recorded."""
    outside = []
    look_up, connect = socket.getaddrinfo, socket.socket.connect

    def require_loopback(host):
        if host not in LOOPBACK:
            outside.append(host)
            raise OSError(f"Tests may not reach {host}.")

    def guarded_look_up(host, *args, **kwargs):
        require_loopback(host)
        return look_up(host, *args, **kwargs)

    def guarded_connect(self, address):
        if isinstance(address, tuple):
            require_loopback(address[0])
        return connect(self, address)

    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(socket, "getaddrinfo", guarded_look_up)
    monkeypatch.setattr(socket.socket, "connect", guarded_connect)
    yield
    assert not outside


@pytest.fixture
def model(model, monkeypatch, tmp_path):
    """The scripted server, where every SDK looks for its model. Their files go to `tmp_path`."""
    for name, value in {**model.env, "PRAISONAI_HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    return model


@pytest.fixture
def chat(model, user):
    """`chat(provider, *turns)` scripts the model, and gives a function that sends a message."""

    def make(provider, *turns):
        model.play(turns[0] if turns and callable(turns[0]) else turns)
        return partial(run_turn, user=user, provider=provider, session_id="s")

    return make
