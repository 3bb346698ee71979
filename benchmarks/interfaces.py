"""Times each interface at its usual size and at ten times that, on daphne.

    python -m benchmarks.interfaces [name ...]

The last column is what ten times the input costs: over 10 would grow faster than the input.
"""

import io
import json
import os
import statistics
import sys
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any
from uuid import uuid4

import django
import httpx
import psutil

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.settings")
django.setup()

from django.core.management import call_command

from benchmarks.race.replies import reply_tokens
from django_aiui.providers import RunEvent
from tests.chat.plays import hang
from tests.harness.client import Client
from tests.harness.plays import play
from tests.harness.processes import Process, free_port
from tests.harness.site import Site

Step = Callable[[], object]
CASES: dict[str, tuple[int, str, Callable[[Client, int], Step]]] = {}
"""By name: the usual size, its unit, and what prepares a step of a given size."""


def case(usual: int, unit: str) -> Callable[[Any], Any]:
    return lambda prepare: CASES.setdefault(prepare.__name__, (usual, unit, prepare))


async def prose(count: int, seed: int) -> AsyncIterator[RunEvent]:
    for token in reply_tokens(seed, count):
        yield RunEvent.text(token)


async def calls(count: int) -> AsyncIterator[RunEvent]:
    for number in range(count):
        yield RunEvent.tool_started("stock", {"item": number}, str(number))
        yield RunEvent.tool_completed("stock", {"item": number, "left": 4}, str(number))


def message(name: str, **arguments: Any) -> str:
    # The server cannot import these functions from `__main__`.
    return json.dumps({"play": f"benchmarks.interfaces.{name}", **arguments})


def converse(client: Client, messages: int, key: str = "s") -> None:
    socket = client.socket()
    for _ in range(messages // 2):
        socket.chat(message("prose", count=300, seed=uuid4().int), key)
    socket.close()


def getting(client: Client, path: str) -> Step:
    return lambda: client.get(path).raise_for_status()


def upload(client: Client, name: str, data: bytes) -> dict[str, Any]:
    files = {"file": (name, data)}
    return client.post("api/chat/attachments", files=files).raise_for_status().json()


@case(50, "messages")
def page(client: Client, size: int) -> Step:
    converse(client, size)
    return getting(client, "c/s")


@case(50, "messages")
def history(client: Client, size: int) -> Step:
    converse(client, size)
    return getting(client, f"api/chat/history/s?limit={size}")


@case(50, "sessions")
def search(client: Client, size: int) -> Step:
    for number in range(size):
        converse(client, 4, f"s{number}")
    return getting(client, "sessions?q=xylophone")


@case(50, "messages")
def export_html(client: Client, size: int) -> Step:
    converse(client, size)
    return getting(client, "sessions/s/export?as=html")


@case(50, "messages")
def export_json(client: Client, size: int) -> Step:
    converse(client, size)
    return getting(client, "sessions/s/export?as=json")


@case(10_000, "rows")
def upload_csv(client: Client, size: int) -> Step:
    rows = "".join(f"{number};café;4 €\r\n" for number in range(size))
    return partial(upload, client, "orders.csv", rows.encode("cp1252"))


@case(1_000, "rows")
def upload_xlsx(client: Client, size: int) -> Step:
    from openpyxl import Workbook

    book = Workbook()
    for number in range(size):
        book.active.append([number, "café", 4.5])
    book.save(file := io.BytesIO())
    return partial(upload, client, "orders.xlsx", file.getvalue())


@case(10, "pages")
def upload_pdf(client: Client, size: int) -> Step:
    from reportlab.pdfgen.canvas import Canvas

    document = Canvas(file := io.BytesIO())
    for _page in range(size):
        for line in range(40):
            document.drawString(50, 800 - 18 * line, "The order ships within two days.")
        document.showPage()
    document.save()
    return partial(upload, client, "terms.pdf", file.getvalue())


@case(4, "MB")
def download(client: Client, size: int) -> Step:
    url = upload(client, "data.bin", os.urandom(size * 2**20))["url"]

    def save() -> None:
        # Piece by piece, as a browser does. Joining them would time this client's memory.
        with client.stream("GET", url) as answer:
            assert sum(map(len, answer.iter_raw())) == size * 2**20

    return save


@case(50, "tool calls")
def turn_with_tools(client: Client, size: int) -> Step:
    socket = client.socket(html=True)
    return lambda: socket.chat(message("calls", count=size), uuid4().hex)


@case(2_000, "tokens")
def long_reply(client: Client, size: int) -> Step:
    socket = client.socket(html=True)
    return lambda: socket.chat(message("prose", count=size, seed=1), uuid4().hex)


@case(50, "earlier turns")
def late_turn(client: Client, size: int) -> Step:
    converse(client, 2 * size)
    return partial(client.socket(html=True).chat, message("prose", count=5, seed=1))


@case(20, "watchers")
def watched_turn(client: Client, size: int) -> Step:
    watchers = [client.socket(html=True) for _ in range(size)]
    for watcher in watchers:
        watcher.subscribe()

    def turn() -> None:
        watchers[0].send("chat", content=message("prose", count=300, seed=1), session_id="s")
        for watcher in watchers:
            watcher.until_end()

    return turn


def measure(site: Site, step: Step, rounds: int = 15) -> tuple[float, float]:
    """The median wait and the server's mean CPU time, in milliseconds, after one warm-up."""
    server = psutil.Process(site.process.pid)
    step()
    cpu, waits = sum(server.cpu_times()[:4]), []
    for _ in range(rounds):
        start = time.perf_counter()
        step()
        waits.append(time.perf_counter() - start)
    return statistics.median(waits) * 1000, (sum(server.cpu_times()[:4]) - cpu) / rounds * 1000


def megabytes(server: Process) -> float:
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


def memory(site: Site, count: int = 500) -> None:
    client = site.client()
    client.socket(html=True).chat(message("prose", count=300, seed=1))
    before = megabytes(site)
    sockets = [client.socket(html=True) for _ in range(count)]
    idle = megabytes(site)
    for number, socket in enumerate(sockets):
        socket.send("chat", content=play(hang, events=["Hello"]), session_id=f"s{number}")
        socket.until("run_content")
    for name, grown in (("an idle socket", idle - before), ("a live run", megabytes(site) - idle)):
        print(f"{name}: {grown / count * 1024:.0f} kB")


def start_up() -> None:
    seconds = []
    for _ in range(5):
        port = free_port()
        command = [sys.executable, "manage.py", "serve", "--port", port]
        start = time.perf_counter()
        with Process(command, port, {"DJANGO_SETTINGS_MODULE": "aiui_site.settings"}) as server:
            httpx.get(f"http://127.0.0.1:{port}/", follow_redirects=True).raise_for_status()
            seconds.append(time.perf_counter() - start)
            idle = megabytes(server)
    print(f"serve answers after {statistics.median(seconds):.2f} s, and then holds {idle:.0f} MB")


def main() -> None:
    names = sys.argv[1:] or [*CASES, "memory", "start_up"]
    call_command("migrate", verbosity=0)
    unlimited = {"LIMITS": {"messages_per_minute": None, "live_runs": None}}
    print(f"{'':36}{'wait, ms':>10}{'CPU, ms':>9}{'10x: wait':>12}{'CPU':>9}{'ratio':>7}")
    with Site(unlimited) as site:
        for name in filter(CASES.__contains__, names):
            usual, unit, prepare = CASES[name]
            small, large = (
                measure(site, prepare(site.client(), size)) for size in (usual, usual * 10)
            )
            site.close_clients()
            label, ratio = f"{name}, {usual:,} {unit}", large[0] / small[0]
            print(
                f"{label:36}{small[0]:10.1f}{small[1]:9.1f}{large[0]:12.1f}{large[1]:9.1f}{ratio:7.1f}"
            )
    if "memory" in names:
        with Site(unlimited) as site:
            memory(site)
    if "start_up" in names:
        start_up()


if __name__ == "__main__":
    main()
