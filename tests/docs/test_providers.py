import pytest
from django.core import checks

from django_aiui.testing import run_turn
from tests.docs.examples import example, run, shop_package
from tests.providers.replies import reasoning


@pytest.fixture(autouse=True)
def shop(tmp_path):
    support = example("docs/providers.md", "# shop/support.py")
    with shop_package(tmp_path, support, example("docs/providers.md", "# shop/colours.py")):
        yield


def test_the_provider_takes_its_options(settings, user):
    settings.AIUI = run(example("docs/providers.md", "shop.support.Support"))["AIUI"]
    assert run_turn("17", user=user).content == f"Hi, {user}. Order 17 has shipped."
    assert run_turn("Hello", user=user).error == "Type an order number."


def test_the_callback_is_a_backend(settings, user):
    settings.AIUI = {"PROVIDERS": {"default": {"BACKEND": "shop.colours.on_message"}}}
    reply = run_turn("A heading", user=user, answers=["red"])
    assert reasoning(reply).strip() == "A colour is needed"
    assert [element["content"] for element in reply.elements] == ["h1 { color: red }"]


def test_a_provider_from_praisonaiui_answers(user):
    echo = run(example("docs/from-praisonaiui.md", "class Echo"))["Echo"]()
    reply = run_turn("Hello", user=user, provider=echo)
    assert (reply.status, reply.content) == ("completed", "Hello")


def test_the_settings_pages_dict_is_valid_and_applies(settings, user, client):
    settings.AIUI = run(example("docs/settings.md", "AIUI = {"))["AIUI"]
    client.force_login(user)
    assert checks.run_checks() == []
    assert "<title>Support</title>" in client.get("/").text
    assert run_turn("17", user=user).content.endswith("has shipped.")


def test_the_manuals_own_tests_pass(transactional_db, admin_user, settings):
    tests = run(example("docs/testing.md", "# test_shop.py"))
    tests = [test for name, test in tests.items() if name.startswith("test_")]
    assert tests
    for test in tests:
        test(transactional_db, admin_user)
    scripted = run(example("docs/testing.md", "ModelServer(script)"))["test_adds_up"]
    scripted(settings, transactional_db, admin_user)
