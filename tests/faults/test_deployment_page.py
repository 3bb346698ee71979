"""The nginx file, and the systemd unit's command and variables, of docs/deployment.md."""

import json
import re
import shlex
import ssl
import subprocess
import sys
from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed

from aiui_site.data_dir import secret_key
from tests.chat.plays import script
from tests.docs.examples import example
from tests.faults.plays import Counting, Tab, begin
from tests.harness.client import Client
from tests.harness.deployment import at_once
from tests.harness.processes import Process, free_port, program

AROUND = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
  uwsgi_temp_path .; scgi_temp_path .;
  %s
}
"""
CERTIFICATE = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"


def nginx_before(sites, port, folder):
    here = {
        ":8001": f":{sites[0].port}",
        ":8002": f":{sites[1].port}",
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/aiui": str(folder),
        "/var/log/nginx": str(folder),
    }
    config = example("docs/deployment.md", "upstream aiui", here)
    (folder / "nginx.conf").write_text(AROUND % config)
    subprocess.run([program("openssl"), *CERTIFICATE.split()], cwd=folder, check=True)
    command = [program("nginx", "/usr/sbin"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    return Process(command, port)


def as_the_unit_would(deployment, url):
    here = {
        "https://chat.example.com": url,
        "/var/lib/aiui": deployment.folder,
        "SECRET_KEY=...": f"SECRET_KEY={secret_key(deployment.folder)}",
        "postgres://aiui:password@127.0.0.1/aiui": deployment.env["DATABASE_URL"],
        "redis://127.0.0.1:6379/0": deployment.redis,
    }
    lines = example("docs/deployment.md", "AIUI_SECRET_KEY=", here).splitlines()
    env = dict.fromkeys(deployment.env, "") | dict(line.split("=", 1) for line in lines)
    site = deployment.new_site({"SHUTDOWN_GRACE": 0.5}, env)
    unit = example("docs/deployment.md", "[Service]")
    arguments = re.search("^ExecStart=.*/django-aiui (.*)", unit, re.MULTILINE)[1]
    site.command = [
        sys.executable,
        "manage.py",
        *shlex.split(arguments.replace("%i", str(site.port))),
    ]
    return site.start()


def test_a_rolling_restart_behind_nginx(deployments, tmp_path):
    deployment, port = deployments["pubsub"], free_port()
    url = f"https://127.0.0.1:{port}"
    sites = at_once(lambda _: as_the_unit_would(deployment, url), "ab")
    trusting = ssl.create_default_context()
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    with ExitStack() as stack:
        stack.enter_context(nginx_before(sites, port, tmp_path))
        client = stack.enter_context(Client(url, None))
        client.use_login(deployment.new_login())
        assert client.get("").status_code == 200
        health = json.loads(example("docs/deployment.md", '"status"'))
        assert client.get("api/health").json() == health
        assert client.post("sessions", content=bytes(65 * 2**20)).status_code == 413
        assert "data: " in client.post("run", json={"message": script("quokka")}).text
        assert len(client.get("sessions?q=quokka").json()["sessions"]) == 1

        run = Counting(tmp_path)
        run_id = begin(client, run.message)
        tab = Tab(client, ssl=trusting)
        tab.until_text()
        for site in sites:
            site.terminate()
            assert client.say(script("Still here"), None)["status"] == "completed"
            site.start()
        with pytest.raises(ConnectionClosed):
            tab.until(lambda reply: False)
        reply = Tab(client, ssl=trusting).reply
        assert (reply["status"], reply["content"]) == ("interrupted", run.text)

    logs = "".join(site.log for site in sites) + (tmp_path / "aiui.log").read_text()
    assert f"Run {run_id} interrupted" in logs
    assert "quokka" not in logs
