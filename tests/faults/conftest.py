"""Three deployments that all these tests share. A test that ends a process starts its own."""

import time
from contextlib import ExitStack

import pytest

from tests.harness.client import Client
from tests.harness.deployment import Deployment, at_once
from tests.harness.services import Postgres, Redis

AIUI = {"LIMITS": {"messages_per_minute": None, "live_runs": None}}


@pytest.fixture(scope="package")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="package")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="package")
def running(postgres, redis):
    core = {"BACKEND": "channels_redis.core.RedisChannelLayer", "CONFIG": {"hosts": [redis.url]}}
    by_name = {
        "pubsub": Deployment(postgres.create("pubsub"), redis.url, aiui=AIUI),
        "core": Deployment(
            postgres.create("core"),
            redis.url,
            aiui=AIUI,
            settings={"CHANNEL_LAYERS": {"default": core}},
        ),
        "sqlite": Deployment(aiui=AIUI),
    }
    with ExitStack() as stack:
        at_once(Deployment.start, map(stack.enter_context, by_name.values()))
        yield by_name


@pytest.fixture(scope="package")
def idlers(running):
    """For each deployment, a socket on `b` that idles while the other tests run."""
    with ExitStack() as stack:
        found = []
        for deployment in running.values():
            on_b = stack.enter_context(Client(deployment.b.url, None))
            on_b.use_login(deployment.new_login())
            socket = on_b.socket(ping_interval=None)
            socket.subscribe()
            found.append((deployment, on_b.session_key, socket, time.monotonic()))
        yield found


@pytest.fixture
def deployments(running, idlers):
    """By name: PostgreSQL with each of Redis's two layers, and SQLite with none."""
    seen = {site: len(site.log) for each in running.values() for site in each.sites}
    yield running
    for name, each in running.items():
        for site in each.sites:
            site.close_clients()
            print(f"--- {name}, port {site.port}\n{site.log[seen.get(site, 0) :][-6000:]}")
        for site in set(each.sites) - {each.a, each.b}:
            site.kill()
            each.sites.remove(site)


@pytest.fixture(params=["pubsub", "core", "sqlite"])
def deployment(request, deployments):
    return deployments[request.param]
