"""Times history, the sidebar, the admin and search, on a nearly empty database and a large one.

    python benchmarks/scale.py
    DATABASE_URL=postgres://user@host/name python benchmarks/scale.py

It makes two databases of its own and drops them, so on PostgreSQL the user needs CREATEDB.
It fails if a page takes over twice as long on the large one.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import django
from django.db import connection, connections
from django.test import Client
from scale_data import COMMON_WORD, RARE_WORD, fill, session_pk

SMALL = 60
"""Sessions: enough to fill the first page of every list."""
BOUND = 2.0
CHAT, FILES = "/admin/aiui_chat", "/admin/aiui_media"

PAGES = {
    "history": "/api/chat/history/s0",
    "sidebar": "/sessions",
    "chat page": "/c/s0",
    "admin: transcript": f"{CHAT}/session/{session_pk(0)}/change/",
    "admin: sessions": f"{CHAT}/session/",
    "  of a user": f"{CHAT}/session/?user=user1",
    "  with a tool": f"{CHAT}/session/?tool=calculator",
    "  with a failure": f"{CHAT}/session/?status=failed",
    "  with a finished reply": f"{CHAT}/session/?status=completed",
    "  with bad feedback": f"{CHAT}/session/?feedback=down",
    "  that are live (none)": f"{CHAT}/session/?status=running",
    "admin: messages": f"{CHAT}/message/",
    "  by a user": f"{CHAT}/message/?user=user1",
    "  that used a tool": f"{CHAT}/message/?tool=calculator",
    "  rated down": f"{CHAT}/message/?feedback=down",
    "  that failed": f"{CHAT}/message/?status=failed",
    "admin: runs": f"{CHAT}/run/",
    "  of visitors (none)": f"{CHAT}/run/?user=(visitors)",
    "  of an agent": f"{CHAT}/run/?agent=billing",
    "  interrupted (none)": f"{CHAT}/run/?status=interrupted",
    "admin: tool calls": f"{CHAT}/toolcall/",
    "  stopped (none)": f"{CHAT}/toolcall/?status=cancelled",
    "admin: elements": f"{CHAT}/element/",
    "admin: gallery": f"{FILES}/attachment/",
}
WORDS = {"common": COMMON_WORD, "rare": RARE_WORD, "absent": "xylophone"}
SEARCHES = {"user's": "/sessions", "sessions": f"{CHAT}/session/", "messages": f"{CHAT}/message/"}
UNBOUNDED = {
    **{
        f"search {place}, {kind} word": f"{url}?q={word}"
        for place, url in SEARCHES.items()
        for kind, word in WORDS.items()
    },
    "search runs, absent word": f"{CHAT}/run/?q=xylophone",
    "usage, 30 days": f"{CHAT}/usage/",
}
"""These read more rows as there are more, so they have a time and no bound."""


class Database:
    """A filled database, which stands in for the default one inside `use`."""

    def __init__(self, name: str, sessions: int, folder: Path) -> None:
        from django.contrib.auth import get_user_model

        self.connection = connection.copy()
        self._given_name = self.connection.settings_dict["NAME"]
        in_file = self.connection.vendor == "sqlite"
        test_name = str(folder / name) if in_file else f"aiui_scale_{name}"
        self.connection.settings_dict["TEST"]["NAME"] = test_name
        self.client = Client(SERVER_NAME="127.0.0.1")
        with self.use():
            self.connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)
            fill(sessions)
            self.client.force_login(get_user_model().objects.get(username="user1"))

    @contextmanager
    def use(self) -> Iterator[None]:
        usual, connections["default"] = connections["default"], self.connection
        try:
            yield
        finally:
            connections["default"] = usual

    def time(self, url: str) -> float:
        with self.use():
            start = time.perf_counter()
            response = self.client.get(url)
            elapsed = time.perf_counter() - start
        if response.status_code != 200:
            raise RuntimeError(f"{url} answered {response.status_code}")
        return elapsed * 1000

    def drop(self) -> None:
        with self.use():
            self.connection.creation.destroy_test_db(self._given_name, verbosity=0)


def compare(small: Database, large: Database, name: str, url: str, rounds: int) -> float:
    """The two take turns, so that a busy machine slows both alike. The best time of each counts."""
    times = [(small.time(url), large.time(url)) for _ in range(rounds)]
    before, after = map(min, zip(*times, strict=True))
    print(f"{name:34}{before:10.1f}{after:10.1f}{after / before:8.2f}", flush=True)
    return after / before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sessions", type=int, default=100_000, help="with ten messages each")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        os.environ.update(DJANGO_SETTINGS_MODULE="aiui_site.settings", AIUI_DATA_DIR=folder)
        django.setup()
        # Django keeps one pool for each alias, and both databases stand in for the default one.
        connection.settings_dict["OPTIONS"].pop("pool", None)
        small = Database("small", SMALL, Path(folder))
        cleanup.callback(small.drop)
        large = Database("large", options.sessions, Path(folder))
        cleanup.callback(large.drop)
        print(f"{connection.display_name}, {options.sessions:,} sessions")
        print(f"{'':34}{'small, ms':>10}{'large, ms':>10}{'ratio':>8}")
        worst = max(compare(small, large, *page, options.rounds) for page in PAGES.items())
        print(f"The worst ratio is {worst:.2f}, and the bound {BOUND:.0f}.\n")
        for page in UNBOUNDED.items():
            compare(small, large, *page, rounds=2)
    return int(worst > BOUND)


if __name__ == "__main__":
    sys.exit(main())
