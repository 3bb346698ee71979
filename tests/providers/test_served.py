"""The built-in agent on a real server."""

import re
import threading

from django_aiui.testing.model_server import Turn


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


def test_a_server_that_has_called_a_model_exits_quietly(start_site, model):
    model.play(["Fine.", Turn("Half", hang=True)])
    site = start_site(aiui={"PROVIDERS": {}}, env=model.env)
    socket = site.client().socket()
    socket.chat("Hi")
    socket.send("chat", content="More", session_id="s")
    socket.until("run_content")
    site.terminate()
    assert not re.search("Traceback|Unclosed", site.log)
