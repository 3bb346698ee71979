import gzip

import brotli
import pytest
from django.templatetags.static import static

from tests.harness.processes import ROOT

NAME = "aiui/client.js"
CONTENT = (ROOT / "static" / NAME).read_bytes()


@pytest.mark.parametrize(("accepted", "codec"), [("gzip, deflate", gzip), ("gzip, br", brotli)])
def test_a_file_is_compressed_and_kept_for_good(client, accepted, codec):
    response = client.get(static(NAME), headers={"Accept-Encoding": accepted})

    assert codec.decompress(response.content) == CONTENT
    assert response["Content-Type"] == "text/javascript"
    assert "immutable" in response["Cache-Control"]
    assert "Cookie" not in response["Vary"]


def test_what_a_module_imports_is_kept_too(client):
    assert "immutable" in client.get(static(NAME).replace("client", "fold"))["Cache-Control"]


@pytest.mark.parametrize("url", [f"/static/{NAME}", f"/static/{'0' * 12}/{NAME}"])
def test_any_other_version_is_revalidated(client, url):
    response = client.get(url)

    assert (response.content, response["Cache-Control"]) == (CONTENT, "no-cache")
    assert client.get(url, headers={"If-None-Match": response["ETag"]}).status_code == 304


@pytest.mark.parametrize("name", ["../pyproject.toml", "aiui", "aiui/%00", "aiui/missing.js"])
def test_nothing_else_is_served(client, name):
    assert client.get(f"/static/{name}").status_code == 404


def test_pages_allow_only_the_sites_own_scripts(client, db):
    policy = client.get("/accounts/login/")["Content-Security-Policy"]
    assert "default-src 'self';" in policy
    assert "unsafe" not in policy
    assert client.get(static("aiui/icon.svg"))["Content-Security-Policy"] == policy
    assert client.get(static("aiui/icon.svg"))["X-Frame-Options"] == "DENY"
