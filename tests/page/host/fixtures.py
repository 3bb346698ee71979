"""The shop as a running site."""

import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.harness.site import Site
from tests.page.host.urls import NPM

LIBRARIES = {
    "htmx 2": "htmx2/dist/htmx.js",
    "htmx 4": "htmx.org/dist/htmx.js",
    "Turbo": "@hotwired/turbo/dist/turbo.es2017-umd.js",
}
HOST = Path(__file__).parent
MANIFEST = "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"


@pytest.fixture(scope="session")
def shop_settings(tmp_path_factory):
    return {
        "ROOT_URLCONF": "tests.page.host.urls",
        "MIDDLEWARE": [
            "tests.page.host.urls.strict",
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.locale.LocaleMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.auth.middleware.LoginRequiredMiddleware",
            "django.middleware.clickjacking.XFrameOptionsMiddleware",
        ],
        "TEMPLATES": [
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "DIRS": [str(HOST / "templates")],
                "APP_DIRS": True,
            }
        ],
        "LOGIN_URL": "/members/",
        "CSRF_COOKIE_HTTPONLY": True,
        "USE_THOUSAND_SEPARATOR": True,
        "STATICFILES_DIRS": [str(HOST / "static")],
        "STATIC_ROOT": str(tmp_path_factory.mktemp("static")),
        "STORAGES": {
            "default": {"BACKEND": "django.core.files.storage.FileSystemStorage"},
            "staticfiles": {"BACKEND": MANIFEST},
        },
    }


@pytest.fixture(scope="session")
def running_shop(django_db_setup, shop_settings):
    shop = Site(settings=shop_settings)
    collect = [sys.executable, "-m", "django", "collectstatic", "--noinput", "-v0", "-i", "admin"]
    subprocess.run(collect, check=True, **shop._popen)
    with shop:
        yield shop


@pytest.fixture
def shop(running_shop, transactional_db):
    yield running_shop
    running_shop.close_clients()


@pytest.fixture(params=LIBRARIES)
def boosted(request):
    """The path of a page whose links htmx or Turbo follows, without loading a new document."""
    if not NPM.is_dir():
        pytest.skip("`npm install` has not been run in tests/page")
    return "/shop/boosted?" + urlencode({"order": 7, "library": LIBRARIES[request.param]})
