"""The built-in agent and the tutorial, on a real server."""

import re
import threading
from pathlib import Path

from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.db import connection

from django_aiui.testing.model_server import Turn
from tests.harness.client import of_type
from tests.providers.replies import calls

PAGE = (Path(__file__).parents[2] / "docs" / "agents.md").read_text()
TUTORIAL = PAGE.split("\n## ")[1]
ORDER = """
from django.conf import settings
from django.db import models

class Order(models.Model):
    customer = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    status = models.CharField(max_length=20)
    total = models.IntegerField()
"""


def blocks(text):
    return re.findall(r"```(?:python|yaml)\n(.*?)```", text, re.DOTALL)


def test_stop_closes_the_models_connection(start_site, model):
    socket = start_site(aiui={"PROVIDERS": {}}, env=model.env).client().socket()
    for turn in (Turn(hang=True), Turn(reasoning="Hm", hang=True), Turn("Half", hang=True)):
        model.hanging = threading.Event()
        model.play([turn])
        socket.send("chat", content="Hi", session_id="s")
        assert model.hanging.wait(30)
        socket.send("chat_abort", session_id="s")
        assert socket.until_end()[-1]["type"] == "run_cancelled"
        assert model.requests[-1].closed.wait(10)
    model.play(["Fine."])
    assert socket.chat("Again")[-1]["content"] == "Fine."


def test_no_pool_caps_the_number_of_chats(start_site, model):
    model.play(lambda request: Turn("Wait", hang=True))
    site = start_site(aiui={"PROVIDERS": {}}, env=model.env)
    for _ in range(30):
        socket = site.client().socket()
        for session in "abcd":
            socket.send("chat", content="Hi", session_id=session)
            assert socket.until("run_content", "error")[-1]["type"] == "run_content"
    assert len(model.requests) == 120


def test_the_tutorial(start_site, model, tmp_path, settings, request):
    tools, agents, setting = blocks(TUTORIAL)
    assert len((tools + agents + setting).splitlines()) < 30
    (tmp_path / "shop").mkdir()
    for name, text in {"__init__": "", "models": ORDER, "tools": tools}.items():
        (tmp_path / "shop" / f"{name}.py").write_text(text)
    (tmp_path / "agents.yaml").write_text(agents)
    exec(setting, scope := {"BASE_DIR": tmp_path})
    site = start_site(
        aiui={"PROVIDERS": {}, **{key: str(value) for key, value in scope["AIUI"].items()}},
        settings={"INSTALLED_APPS": [*settings.INSTALLED_APPS, "shop"]},
        env={**model.env, "PYTHONPATH": str(tmp_path)},
    )
    customer = site.client()
    socket = customer.socket()

    def sql(statement, *params):
        with connection.cursor() as cursor:
            cursor.execute(statement, params)
            return cursor.description and cursor.fetchall()

    sql("CREATE TABLE shop_order (id int, customer_id int, status text, total int)")
    request.addfinalizer(lambda: sql("DROP TABLE shop_order"))
    sql("INSERT INTO shop_order VALUES (1, %s, 'paid', 40), (2, 0, 'paid', 9)", customer.user.pk)

    def card(name, number, answer=None):
        model.play([calls(name, number=number), "Done."])
        socket.send("chat", content="Please", session_id="s", agent_name="support")
        if answer:
            run_id = socket.until("run_paused")[-1]["run_id"]
            socket.send("ask_response", session_id="s", run_id=run_id, response=answer)
        [done] = of_type(socket.until_end(), "tool_call_completed")
        return done

    assert card("find_order", 1)["result"] == {"status": "paid", "total": 40}
    assert card("find_order", 2)["status"] == "failed"
    assert "permission" in str(card("refund_order", 1)["result"])

    order = ContentType.objects.create(app_label="shop", model="order")
    permission = Permission.objects.create(content_type=order, codename="change_order")
    customer.user.user_permissions.add(permission)
    assert card("refund_order", 1, "Deny")["status"] == "failed"
    assert card("refund_order", 2, "Approve")["status"] == "failed"
    assert sql("SELECT status FROM shop_order") == [("paid",), ("paid",)]
    assert card("refund_order", 1, "Approve")["result"] == "Order 1 is refunded."
    assert sql("SELECT status FROM shop_order ORDER BY id") == [("refunded",), ("paid",)]


def test_the_pages_own_test(settings, user):
    exec(blocks(PAGE)[-1], scope := {})
    scope["test_adds_up"](settings, None, user)


def test_a_server_that_has_called_a_model_exits_quietly(start_site, model):
    model.play(["Fine.", Turn("Half", hang=True)])
    site = start_site(aiui={"PROVIDERS": {}}, env=model.env)
    socket = site.client().socket()
    socket.chat("Hi")
    socket.send("chat", content="More", session_id="s")
    socket.until("run_content")
    site.terminate()
    assert not re.search("Traceback|Unclosed", site.log)
