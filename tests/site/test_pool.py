"""The ready-made site on PostgreSQL."""

import asyncio

import aiohttp
import psycopg
import pytest

from tests.harness.processes import until
from tests.harness.services import Postgres
from tests.site.projects import Project, draw_a_chart


@pytest.fixture(scope="module")
def postgres():
    postgres = Postgres()
    postgres.command += ["-N", "100"]  # The stock `max_connections`.
    with postgres:
        yield postgres


@pytest.fixture(scope="module")
def admin(postgres, tmp_path_factory):
    with Project(tmp_path_factory.mktemp("site")) as project:
        yield project.admin(project.serve(DATABASE_URL=postgres.url()))


def get_at_once(client, count):
    """The statuses of `count` simultaneous requests."""

    async def get(http):
        async with http.get(f"{client.url}/sessions") as response:
            return response.status

    async def get_all():
        headers = {"Cookie": f"sessionid={client.cookies['sessionid']}"}
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector, headers=headers) as http:
            return await asyncio.gather(*(get(http) for _ in range(count)))

    return asyncio.run(get_all())


def connections(postgres):
    others = "FROM pg_stat_activity WHERE datname IS NOT NULL AND backend_type = 'client backend'"
    with psycopg.connect(postgres.url()) as connection:
        return connection.execute(f"SELECT count(*) - 1 {others}").fetchone()[0]


def test_300_requests_at_once_wait_for_a_connection(admin, postgres):
    assert get_at_once(admin, 300) == [200] * 300
    assert connections(postgres) <= 20
    draw_a_chart(admin)


def test_no_request_fails_after_a_restart_has_killed_a_full_pool(admin, postgres):
    until(lambda: get_at_once(admin, 100) and connections(postgres) >= 10, timeout=90)
    postgres.restart()
    assert [admin.get("sessions").status_code for _ in range(25)] == [200] * 25
    draw_a_chart(admin, "after-restart")


def test_requests_get_503_while_it_is_down_and_work_once_it_is_back(admin, postgres):
    postgres.kill()
    try:
        assert admin.get("sessions").status_code == 503
    finally:
        postgres.start()
    assert get_at_once(admin, 30) == [200] * 30


@pytest.mark.parametrize(("query", "size"), [("", "20"), ("?pool=5", "5"), ("?pool=0", "None")])
def test_the_url_sets_the_size(project, postgres, query, size):
    code = "from django.db import connection as c; print(c.pool and c.pool.max_size)"
    assert (
        project.run("shell", "-v0", "-c", code, DATABASE_URL=postgres.url() + query) == f"{size}\n"
    )


def test_a_size_that_is_no_number_is_named(project, postgres):
    assert "pool= is a number" in project.run(
        "check", status=1, DATABASE_URL=postgres.url("a?pool=x")
    )


def test_serve_says_why_it_cannot_connect(project, postgres):
    output = project.run("serve", "--port", 0, status=1, DATABASE_URL=postgres.url("missing"))
    assert output.startswith("CommandError") and '"missing" does not exist' in output
