import subprocess
import sys

from openapi_spec_validator import validate

from django_aiui.chat.api.base import ChatView
from django_aiui.chat.api.openapi import OPERATIONS, routes
from tests.api import plays
from tests.harness.plays import play
from tests.harness.site import make_user

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "unsupported_method",
]


def test_the_document_has_every_route_of_ours_and_no_other():
    served = {
        (route.name, method)
        for route in routes()
        if issubclass(view := getattr(route.callback, "view_class", object), ChatView)
        for method in ("get", "post", "put", "patch", "delete")
        if hasattr(view, method) and route.name != "socket"
    }
    assert {(each.url_name, each.method) for each in OPERATIONS} == served


def test_it_is_valid_needs_no_login_and_knows_its_prefix(client, settings):
    document = client.get("/api/schema").json()
    validate(document)
    assert document["servers"] == [{"url": "/"}]
    settings.ROOT_URLCONF = "tests.api.prefixed_urls"
    settings.REST_FRAMEWORK = {
        "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAdminUser"]
    }
    moved = client.get("/portal/help/api/schema").json()
    assert moved == {**document, "servers": [{"url": "/portal/help"}]}


def test_schemathesis_finds_no_error_and_no_mismatch(start_site, tmp_path):
    quick = {"default": {"BACKEND": "tests.api.plays.Rich"}}
    # Plain daphne answers a malformed multipart body itself, with an empty 400.
    site = start_site(
        {"PROVIDERS": quick, "LIMITS": {"messages_per_minute": None}}, server="uvicorn"
    )
    client = site.client(make_user(is_superuser=True), token=True)
    reply = client.say(play(plays.rich))
    known = {"session_id": "s", "id": reply["message_id"]}
    # Made-up ids mostly find nothing, so one pass reads a real conversation.
    (tmp_path / "real.toml").write_text(
        "[parameters]\n" + "".join(f'"path.{name}" = "{value}"\n' for name, value in known.items())
    )
    (tmp_path / "any.toml").write_text("")
    for config, options in {
        "real.toml": ["--exclude-method=DELETE", "--include-path-regex={"],
        "any.toml": [],
    }.items():
        command = [sys.executable, "-m", "schemathesis.cli", "--config-file", config, "run"]
        command += [f"{site.url}/api/schema", f"--checks={','.join(CHECKS)}", *options]
        command += [
            "--phases=fuzzing",
            "--seed=1",
            "--max-examples=8",
            "--generation-database=none",
        ]
        command += [
            "--suppress-health-check=all",
            f"--header=Authorization: Bearer {client.secret}",
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr
    assert "Traceback" not in site.log
