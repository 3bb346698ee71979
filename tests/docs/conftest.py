import re
import shutil

import pytest

from tests.docs.examples import example, save
from tests.docs.shell import Shell
from tests.harness.processes import ROOT, program
from tests.harness.site import database_url
from tests.site.projects import Project


@pytest.fixture
def shell(transactional_db, tmp_path):
    """In a folder with the ready-made site's manage.py, on this test's database and files."""
    program("curl")
    shutil.copy(ROOT / "manage.py", tmp_path)
    env = {"DJANGO_SETTINGS_MODULE": "aiui_site.settings", "DATABASE_URL": database_url()}
    return Shell(tmp_path, env | {"AIUI_MODEL": ""})


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    """A new Django project with the lines of docs/host-site.md, and the superuser `ada`."""
    project = Project(tmp_path_factory.mktemp("host"), "shop.settings")
    Shell(project.folder, {"DJANGO_SETTINGS_MODULE": ""}).run("django-admin startproject shop .")
    guide = (ROOT / "docs/host-site.md").read_text("utf-8")
    save(
        project.folder / "shop",
        example("docs/host-site.md", "# settings.py"),
        example("docs/host-site.md", "# urls.py"),
        example("docs/host-site.md", "# asgi.py"),
        "# settings.py\n" + re.search(r"`(LOGIN_URL = .*?)`", guide)[1] + "\n",
    )
    assert "WARNINGS" not in project.run("migrate")
    ada = ["--noinput", "--username", "ada", "--email", "ada@example.com"]
    project.run("createsuperuser", *ada, DJANGO_SUPERUSER_PASSWORD="secret")
    return project


@pytest.fixture
def project(new_project):
    with new_project:
        yield new_project


@pytest.fixture
def project_shell(project):
    return Shell(project.folder, project.env)
