import asyncio

import pytest

from django_aiui.chat.models import Run
from django_aiui.providers import BaseProvider, ProviderError, RunEvent
from django_aiui.testing import run_turn

PLAIN = "Something went wrong while answering."


class YieldsText(BaseProvider):
    async def run(self, message, **context):
        yield RunEvent.text("Kept")
        yield "secret"


class YieldsUnknownType(BaseProvider):
    async def run(self, message, **context):
        yield RunEvent(type="secret")


class Returns(BaseProvider):
    async def run(self, message, **context):
        return "secret"


class NotAsync(BaseProvider):
    def run(self, message, **context):
        yield RunEvent.text("secret")


class TakesNoContext(BaseProvider):
    async def run(self, message, *, session_id=None, agent_name=None):
        yield RunEvent.text("secret")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "provider, cause, kept",
    [
        (YieldsText, "YieldsText.run() yielded a str, not a RunEvent", "Kept"),
        (YieldsUnknownType, "YieldsUnknownType.run() yielded an event whose type is no", ""),
        (Returns, "Returns.run() must be an async generator", ""),
        (NotAsync, "NotAsync.run() must be an async generator", ""),
        (TakesNoContext, "TakesNoContext.run() must take", ""),
    ],
)
def test_the_admin_and_the_log_name_the_mistake(user, caplog, provider, cause, kept):
    reply = run_turn("Hi", user=user, provider=provider())
    assert (reply.status, reply.error, reply.content) == ("failed", PLAIN, kept)
    assert cause in Run.objects.get().error_detail
    assert cause in caplog.text
    assert "secret" not in caplog.text


class Raises(BaseProvider):
    def __init__(self, failure):
        self.failure = failure

    async def run(self, message, **context):
        yield RunEvent.text("Kept")
        raise self.failure


@pytest.mark.parametrize(
    "failure", [ProviderError(), BaseExceptionGroup("tasks", [asyncio.CancelledError()])]
)
def test_an_odd_exception_ends_the_run_with_a_plain_message(user, settings, failure):
    settings.AIUI = {"IDLE_TIMEOUT": 5}
    reply = run_turn("Hi", user=user, provider=Raises(failure))
    assert (reply.status, reply.error, reply.content) == ("failed", PLAIN, "Kept")
