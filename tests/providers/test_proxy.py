"""Bots and models reach the outside through `HTTPS_PROXY`.

The proxy is on loopback. It answers each tunnel itself, as the stand-in for the host asked for.
"""

import base64
import os
import ssl
import subprocess
import threading
from contextlib import ExitStack
from http.server import ThreadingHTTPServer

import pytest

from tests.bots.platforms import SlackServer, TelegramServer, _Handler
from tests.harness.processes import program, until

HOST = "platform.test"


class Tunnel(_Handler):
    def do_CONNECT(self):
        self.server.tunnels.append((self.path, self.headers["Proxy-Authorization"]))
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inside:
            _Handler(inside, self.client_address, self.server)
        self.close_connection = True


@pytest.fixture
def proxy(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with ExitStack() as stack:
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Tunnel))
        server.tunnels, server.tls = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(certificate, key)
        server.env = {name: "" for name in os.environ if name.lower().endswith("_proxy")}
        url = f"http://ada:secret@127.0.0.1:{server.server_port}"
        server.env |= {"HTTPS_PROXY": url, "https_proxy": url, "SSL_CERT_FILE": str(certificate)}
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        stack.callback(server.shutdown)
        yield server


@pytest.mark.parametrize("platform", [TelegramServer, SlackServer])
def test_a_bot_downloads_and_posts_through_the_proxy(platform, proxy, start_site, user):
    with platform() as proxy.stand_in:
        chat = proxy.stand_in
        chat.url = f"https://{HOST}"
        site = start_site({"BOTS": {chat.name: chat.setting(user)}}, proxy.env)
        chat.write(site, "Read this", files=[("notes.txt", b"Eleven char")])
        until(lambda: any("11 characters" in each.text for each in chat.sent), timeout=60)
    assert set(proxy.tunnels) == {
        (f"{HOST}:443", f"Basic {base64.b64encode(b'ada:secret').decode()}")
    }


def test_a_model_on_loopback_is_reached_directly(proxy, start_site, model):
    model.play(["Direct."])
    aiui = {"PROVIDERS": {"default": {"BACKEND": "django_aiui.providers.agent.BuiltinAgent"}}}
    site = start_site(aiui, proxy.env | model.env | {"http_proxy": proxy.env["https_proxy"]})
    assert site.client().say("Hi")["content"] == "Direct."
