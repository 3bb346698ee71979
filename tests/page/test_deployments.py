"""The page behind a TLS proxy, and under WSGI."""

import subprocess

from playwright.sync_api import expect

from tests.harness.client import Client
from tests.harness.processes import Process, free_port, program
from tests.harness.site import make_user
from tests.page import plays
from tests.page.chat import ask, button, composer, expect_loaded, replies, type_and_enter
from tests.page.stored import store_conversation

NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
  uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location /portal/help/ {{
      proxy_pass {upstream}; proxy_http_version 1.1; proxy_buffering off;
      proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto https;
      proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $http_connection;
    }}
  }}
}}
"""
CERTIFICATE = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"


def test_everything_works_under_a_prefix_behind_a_tls_proxy(start_site, open_page, tmp_path):
    port = free_port()
    url = f"https://127.0.0.1:{port}/portal/help"
    site = start_site(env={"AIUI_URL": url})
    subprocess.run([program("openssl"), *CERTIFICATE.split()], cwd=tmp_path, check=True)
    (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, upstream=site.url))
    nginx = [program("nginx", "/usr/sbin"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    with Process(nginx, port), Client(url, make_user()) as client:
        page = open_page(client, ignore_https_errors=True)
        reply = ask(page, plays.everything)
        assert page.url.startswith(f"{url}/c/")
        page.reload()
        expect_loaded(reply.locator(".aiui-element img"))
        page.locator("[type=file]").set_input_files(
            {"name": "a.png", "mimeType": "image/png", "buffer": plays.picture()}
        )
        expect_loaded(page.locator(".aiui-upload img"))
        assert page.problems == []


def test_under_wsgi_history_reads_and_a_send_says_that_it_needs_asgi(
    live_server, open_page, user, settings
):
    settings.ALLOWED_HOSTS = ["127.0.0.1"]
    plain = {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"}
    settings.STORAGES = {**settings.STORAGES, "staticfiles": plain}
    store_conversation(user, "pens")
    with Client(live_server.url.replace("localhost", "127.0.0.1"), user) as client:
        page = open_page(client)
    page.get_by_role("link", name="pens").click()
    expect(replies(page)).to_contain_text("of pens")
    expect(page.get_by_role("status").get_by_text("needs ASGI")).to_be_visible()
    type_and_enter(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text("needs ASGI")
    expect(page.get_by_text("needs ASGI").locator("visible=true")).to_have_count(1)
    expect(composer(page)).to_have_value("Hello")
    button(page, "Dismiss").click()
    expect(page.get_by_role("status").get_by_text("needs ASGI")).to_be_visible()


def test_a_cold_load_stays_under_71_kilobytes(page):
    devtools = page.context.new_cdp_session(page)
    sizes = []
    devtools.on("Network.loadingFinished", lambda event: sizes.append(event["encodedDataLength"]))
    devtools.send("Network.enable")
    devtools.send("Network.setCacheDisabled", {"cacheDisabled": True})
    page.reload()
    assert 20_000 < sum(sizes) < 71_000
