import errno
import logging
import os
import socket
from typing import Any

from daphne.endpoints import build_endpoint_description_strings
from daphne.management.commands.runserver import get_default_application
from daphne.server import Server
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connection
from django.urls import reverse

from aiui_site.first_start import make_first_admin, migrate
from aiui_site.login.links import VALID_MINUTES, first_admin, login_link


class Command(BaseCommand):
    help = "Sets up the database and a first admin account, prints a login link, and serves."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000, help="Default: 8000. 0 picks one.")
        parser.add_argument("--host", default="127.0.0.1", help="Default: 127.0.0.1.")
        parser.add_argument(
            "--no-login-link",
            action="store_true",
            help="Make no admin account and print no link, for output that others can read.",
        )

    def handle(self, *args: Any, host: str, port: int, no_login_link: bool, **options: Any) -> None:
        port = _free_port(host, port)
        migrate(self.stdout.write)
        self.check(databases=["default"])
        local_url = f"http://{_reachable(host)}:{port}"
        greeting = [
            f"The chat is at {settings.PUBLIC_URL or local_url}{settings.LOGIN_REDIRECT_URL}"
        ]
        if not no_login_link:
            greeting += _login_instructions(local_url)
        connection.close()
        self._serve(host, port, "\n\n".join([*greeting, "Stop with Ctrl-C."]))

    def _serve(self, host: str, port: int, greeting: str) -> None:
        def greet() -> None:
            self.stdout.write(greeting)
            self.stdout.flush()

        application = get_default_application()
        logging.getLogger("daphne").setLevel(logging.WARNING)
        [endpoint] = build_endpoint_description_strings(host=host, port=port)
        server = Server(
            application,
            # After a restart every open page reconnects at once; the default backlog is 50.
            endpoints=[f"{endpoint}:backlog=1024"],
            root_path=settings.FORCE_SCRIPT_NAME or "",
            request_buffer_size=256 * 1024,
            ready_callable=greet,
        )
        server.run()
        if server.abort_start:
            raise CommandError(f"Cannot listen on {host}, port {port}.")


def _free_port(host: str, port: int) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if not 0 <= port <= 65535:
        raise CommandError("--port must be between 0 and 65535.")
    try:
        # It must not listen, or whoever waits for the port would think that the site is up.
        with socket.socket(family) as probe:
            if os.name == "posix":
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
            return probe.getsockname()[1]
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandError(
                f"Port {port} is in use. Stop the program that has it, or choose another "
                "with --port (make run PORT=...)."
            ) from error
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise CommandError(f"Cannot listen on {host}, port {port}: {reason}.") from error


def _reachable(host: str) -> str:
    """The name for a browser on this machine."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]" if ":" in host else host


def _login_instructions(local_url: str) -> list[str]:
    make_first_admin()
    if not (admin := first_admin()):
        return ["There is no active admin account. Make one with: django-aiui createsuperuser"]
    lines = [
        f"Log in as {admin} with this link, which works once, for {VALID_MINUTES} minutes:",
        f"    {login_link(admin, local_url)}",
    ]
    if not admin.has_usable_password():
        page = f"{settings.PUBLIC_URL or local_url}{reverse('password_change')}"
        lines.append(f"Then, to log in without a link, set a password at {page}")
    return lines
