"""A host's own bot platform, with a scope, the default pool and a middleware that queries."""

from tests.harness.deployment import at_once
from tests.harness.processes import until
from tests.hosts.host import MIGRATE, USERS, Host, database

SETTINGS = """
MIDDLEWARE += ["shop.bot.take_a_connection"]
AIUI["SCOPE"] = "shop.bot.OneTenant"
AIUI["BOTS"] = {"desk": {"BACKEND": "shop.bot.Desk", "OWNER": "ada", "ALLOW": [7]}}
"""
BOT = """# shop/bot.py
import threading
from contextlib import nullcontext
from django_aiui.chat.bots.platform import Incoming, Platform
from office.models import Note

all_taken = threading.Barrier(4)

def take_a_connection(get_response):
    def middleware(request):
        Note.objects.count()
        all_taken.wait(20)
        return get_response(request)
    return middleware

class OneTenant:
    def capture(self, request): return "acme"
    def enter(self, value): return nullcontext()

class Desk(Platform):
    name = "desk"

    def verify(self, request): return True

    async def read(self, request):
        room = request.GET["room"]
        return Incoming(id=room, conversation=room, sender=7, text="scope")

    async def send(self, to, post):
        await Note.objects.acreate(text=post.text)
"""


def test_webhooks_that_hold_the_whole_pool_are_answered_through_the_async_orm(postgres, tmp_path):
    pooled = f"DATABASES = {{'default': {database(postgres.create('bots'), pool=True)}}}"
    with Host(tmp_path, SETTINGS + pooled, BOT) as host:
        host.python(MIGRATE, USERS)
        platform = host.launch().stranger()

        answers = at_once(lambda room: platform.post(f"bots/desk?room={room}"), range(4))

        assert [answer.status_code for answer in answers] == [200] * 4
        notes = "from office.models import Note; print(*(n.text for n in Note.objects.all()))"
        until(lambda: host.python(notes).count("acme") == 4, timeout=60)
