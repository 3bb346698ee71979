"""The manual's templates and its React component, in Chromium."""

import re
import shutil
from pathlib import Path

from playwright.sync_api import expect

from tests.client.conftest import node_modules  # noqa: F401
from tests.client.rig import EMPTY_PAGE
from tests.docs.examples import example
from tests.harness.processes import ROOT
from tests.page.chat import ask, button, expect_loaded
from tests.site.projects import log_in

SETTINGS = """
from shop.settings import *

ROOT_URLCONF = "pages"
TEMPLATES[0]["DIRS"] = [BASE_DIR / "templates"]
STATICFILES_DIRS = [BASE_DIR / "static"]
AIUI = {"PROVIDERS": {"support": {"BACKEND": "pages.support"}}}
"""
PAGES = """
from django.shortcuts import render
from django.urls import path
from django_aiui import run_agent
from django_aiui.chat.rendering import render_message
from django_aiui.providers import reply
from shop.urls import urlpatterns

@reply
def support(msg):
    return f"You are looking at order {msg.run.page['number']}."

def report(request):
    reply = run_agent("Chart: a 1, b 2", user=request.user)
    return render(request, "report.html", {"reply": render_message(reply, readonly=True)})

def page(request, name):
    return render(request, f"{name}.html", {"order": {"number": 7}})

urlpatterns += [path("report", report), path("<name>.html", page)]
"""
MAIN = """
import { createRoot } from "react-dom/client";
import { Chat } from "./Chat";

createRoot(document.body.appendChild(document.createElement("main"))).render(<Chat />);
"""


def test_the_templates_work_in_a_new_project(project, open_page):
    files = {
        "templated.py": SETTINGS,
        "pages.py": PAGES,
        "templates/home.html": example("docs/host-site.md", "{% aiui_chat"),
        "templates/order.html": example("docs/page.md", "{% aiui_chat"),
        "templates/aiui/page.html": example("docs/page.md", "{% extends"),
        "templates/report.html": '{% include "aiui/message_styles.html" %}'
        '<div class="aiui">{{ reply }}</div>',
        "static/shop/chat.css": ":root { --aiui-font: cursive }",
    }
    for name, text in files.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_text(text)
    url = project.runserver("--settings", "templated").url
    ada = log_in(project.visitor(f"{url}/assistant"), "ada", "secret")
    ada.session_key = ada.cookies["sessionid"]
    ada.url = url

    for path, answer in (("/home.html", "42"), ("/order.html", "You are looking at order 7.")):
        page = open_page(ada, path)
        button(page, "Assistant").click()
        expect(ask(page, "6 * 7")).to_contain_text(answer)
    expect(open_page(ada, "/assistant/").get_by_text("How can I help?")).to_have_css(
        "font-family", "cursive"
    )
    expect_loaded(open_page(ada, "/report").locator(".aiui article img").last)


def test_the_component_compiles_and_chats(node_modules, shell, alice, open_page):  # noqa: F811
    app = shell.folder
    found = shell.run(example("docs/front-ends.md", "findstatic"))
    installed = Path(found.splitlines()[-1].strip()).parent
    advice = (ROOT / "docs/front-ends.md").read_text("utf-8").partition("For a bundler")[2]
    (app / "src/aiui").mkdir(parents=True)
    for name in re.findall(r"`([\w.]+)`", advice.partition("```")[0]):
        shutil.copy(installed / name, app / "src/aiui")
    component = example("docs/front-ends.md", "function Chat", {'"/assistant/"': '"/"'})
    (app / "src/Chat.tsx").write_text(component)
    (app / "src/main.tsx").write_text(MAIN)
    (app / "index.html").write_text('<script type="module" src="/src/main.tsx"></script>')
    shutil.copy(ROOT / "examples/react/tsconfig.json", app)
    (app / "node_modules").symlink_to(node_modules)

    shell.run("node_modules/.bin/tsc && node_modules/.bin/vite build")

    page = open_page(alice, EMPTY_PAGE, bypass_csp=True)
    page.add_script_tag(path=next(app.glob("dist/assets/*.js")), type="module")
    button(page, "Draw").click()
    expect(page.locator("main p")).to_contain_text(["Draw a boat", "scripted demo", "0 files"])
