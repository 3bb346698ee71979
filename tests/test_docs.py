import ast
import re

import pytest

from django_aiui.chat.limits import LIMIT_KEYS
from django_aiui.conf import KEYS
from tests.harness.processes import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+://)([^)\s]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_examples_are_python_and_import_names_that_exist(page):
    for example in re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        for node in ast.walk(ast.parse(example)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("django_aiui"):
                exec(ast.unparse(node), {})


def test_every_setting_and_page_is_listed():
    settings = (ROOT / "docs/settings.md").read_text("utf-8")
    assert [key for key in KEYS | LIMIT_KEYS if f"`{key}`" not in settings] == []
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
