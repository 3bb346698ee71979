from django.test import AsyncClient

from django_aiui.chat.runs.engine import engine
from tests.harness.processes import free_port


def test_it_needs_no_login(site):
    answer = site.client(anonymous=True).get("api/health", headers={"Authorization": "Bearer x"})
    well = {"status": "ok", "database": "ok", "channel_layer": "none", "providers": "ok"}
    assert (answer.status_code, answer.json()) == (200, well)


def test_a_lost_layer_or_provider_is_degraded_and_tells_nothing_more(start_site):
    providers = {"private-name": {"BACKEND": "tests.api.plays.Unwell"}}
    site = start_site({"PROVIDERS": providers}, {"REDIS_URL": f"redis://127.0.0.1:{free_port()}"})
    answer = site.client(anonymous=True).get("api/health")
    assert (answer.status_code, answer.json()) == (
        200,
        {"status": "degraded", "database": "ok", "channel_layer": "away", "providers": "degraded"},
    )


def test_a_lost_database_is_503(start_site):
    site = start_site(env={"DATABASE_URL": f"postgres://nobody@127.0.0.1:{free_port()}/none"})
    answer = site.client(anonymous=True).get("api/health")
    assert (answer.status_code, answer.json()["database"]) == (503, "away")


async def test_a_process_that_is_shutting_down_is_503(transactional_db):
    await engine().shut_down()
    answer = await AsyncClient().get("/api/health")
    assert (answer.status_code, answer.json()["status"]) == (503, "shutting_down")
