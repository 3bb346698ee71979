import ast
import re
from functools import cache

import pytest

from django_aiui.chat.store.quotas import LIMIT_KEYS
from django_aiui.conf import KEYS
from tests.docs.examples import PAGES, blocks, example
from tests.harness.processes import ROOT

NOT_RUN = [
    ("README.md", "make test", "installs packages"),
    ("README.md", "... make run", "installs packages"),
    ("CONTRIBUTING.md", "make lint", "installs packages, and runs these tests"),
    ("docs/quickstart.md", "make run", "installs packages"),
    ("docs/quickstart.md", "pip install", "installs packages, as tests/hosts/installs.py does"),
    ("docs/host-site.md", "pip install", "installs packages, as tests/hosts/installs.py does"),
    ("examples/react/README.md", "npm install", "installs packages"),
    ("docs/deployment.md", "systemctl", "needs systemd"),
    ("docs/performance.md", "race.py", "installs the peers, and takes minutes"),
    ("docs/architecture.md", "──►", "is a diagram"),
]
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


@cache
def examples_in_tests():
    """The page and the words of each call of `example`."""
    sources = (path.read_text("utf-8") for path in ROOT.glob("tests/**/*.py"))
    return [
        (call.args[0].value, call.args[1].value)
        for source in sources
        if "tests.docs.examples" in source
        for call in ast.walk(ast.parse(source))
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "example"
        if all(isinstance(argument, ast.Constant) for argument in call.args[:2])
    ]


@each_page
def test_every_code_block_is_run_by_a_test(page):
    known = [*examples_in_tests(), *NOT_RUN]
    covered = {example(name, words) for name, words, *_ in known if ROOT / name == page}
    left = [code for code in blocks(page) if code not in covered]
    assert not left, "Run it through example(), or say in NOT_RUN why that cannot be."


def test_every_setting_and_page_is_listed():
    settings = (ROOT / "docs/settings.md").read_text("utf-8")
    assert [key for key in KEYS | LIMIT_KEYS if f"`{key}`" not in settings] == []
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
