"""`wagtail start`, and then docs/host-site.md word for word."""

import subprocess

import pytest

from tests.docs.examples import example, save
from tests.hosts.host import LOGIN_URL, admin_pages
from tests.site.projects import Project, draw_a_chart, log_in, static_urls


@pytest.fixture
def wagtail(third_party, tmp_path):
    """Has followed the guide, but for the lines of urls.py."""
    subprocess.run([third_party / "wagtail", "start", "shop", tmp_path], check=True, env={})
    save(tmp_path, example("docs/host-site.md", "# shop/asgi.py"))
    save(
        tmp_path / "shop",
        example("docs/host-site.md", "# settings.py", {"settings.py": "settings/base.py"}),
        example("docs/host-site.md", "# asgi.py"),
        f"# settings/base.py\n{LOGIN_URL}\n",
    )
    with Project(tmp_path, "shop.settings.dev", third_party) as project:
        yield project


def test_the_guide_works_and_wagtail_still_does(wagtail):
    save(wagtail.folder / "shop", example("docs/host-site.md", "# urls.py"))
    assert "aiui." not in wagtail.run("migrate")
    ada = ["--noinput", "--username", "ada", "--email", "ada@example.com"]
    wagtail.run("createsuperuser", *ada, DJANGO_SUPERUSER_PASSWORD="secret")
    url = wagtail.runserver().url
    ada = log_in(wagtail.visitor(f"{url}/assistant"), "ada", "secret")

    draw_a_chart(ada)

    assert {ada.get(url + path).status_code for path in static_urls(ada.get("").text)} == {200}
    assert "Welcome to your new Wagtail site" in ada.get(url).text
    assert ada.get(f"{url}/admin/pages/").is_success
    admin_pages(ada, "/django-admin/")


def test_an_include_behind_wagtails_catch_all_is_an_error(wagtail):
    last = '# urls.py\nurlpatterns += [path("assistant/", include("django_aiui.chat.urls"))]\n'
    save(wagtail.folder / "shop", last)

    output = wagtail.run("check", status=1)

    assert "aiui.E017" in output
    assert "wagtail.views.serve" in output
