import pytest

from django_aiui.chat.models import BotMessage
from tests.bots.platforms import PLATFORMS
from tests.harness.processes import until
from tests.harness.site import Site, make_user

OWNER = "helpdesk"


def settled():
    """Wait until every stored message has had its turn."""
    until(lambda: not BotMessage.objects.filter(done=False).exists(), timeout=60)


@pytest.fixture(scope="package")
def stand_ins():
    with PLATFORMS[0]() as telegram, PLATFORMS[1]() as slack:
        yield {"telegram": telegram, "slack": slack}


@pytest.fixture(scope="package")
def bots(stand_ins):
    """The `BOTS` setting: a bot named for each platform, and one that allows nobody."""
    entries = {name: each.setting(OWNER) for name, each in stand_ins.items()}
    return entries | {f"closed-{name}": {**entry, "ALLOW": []} for name, entry in entries.items()}


@pytest.fixture
def owner(transactional_db, stand_ins):
    for each in stand_ins.values():
        for record in (each.sent, each.calls, each.faults):
            record.clear()
    return make_user(OWNER, is_superuser=True)


@pytest.fixture(scope="module")
def bot_site(django_db_setup, bots):
    """One for each module, since a running server would take other servers' messages."""
    everything = {"handlers": ["console"], "level": "DEBUG"}
    logging = {"version": 1, "handlers": {"console": {"class": "logging.StreamHandler"}}}
    logging |= {"root": everything, "disable_existing_loggers": False}
    with Site({"BOTS": bots}, settings={"LOGGING": logging}) as site:
        yield site


@pytest.fixture
def site(bot_site, owner, stand_ins):
    seen = len(bot_site.log)
    yield bot_site
    log = bot_site.log[seen:]
    print(log[-6000:])
    bot_site.close_clients()
    settled()
    assert not any(each.token in log or each.secret in log for each in stand_ins.values())


@pytest.fixture(params=["telegram", "slack"])
def chat(request, stand_ins, owner):
    return stand_ins[request.param]


@pytest.fixture
def telegram(stand_ins, owner):
    return stand_ins["telegram"]


@pytest.fixture
def slack(stand_ins, owner):
    return stand_ins["slack"]
