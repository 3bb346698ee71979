import asyncio
import contextvars
import threading

import pytest

from django_aiui.chat.messages.parts import ElementPart
from django_aiui.providers import Message, ask, reply, say, stream, think, tool
from django_aiui.testing import run_turn
from tests.providers.replies import calls, cards, png, reasoning


@reply
async def on_message(msg):
    await think("Who is it?")
    await say(f"Hello, {msg.user}.")
    await stream("You said ")
    await stream(msg.text)
    return f"You chose {await ask('Which?', ['Red', 'Blue'])}."


@reply
def on_message_sync(msg):
    think("Who is it?")
    say(f"Hello, {msg.user}.")
    stream("You said ")
    stream(msg)
    return f"You chose {ask('Which?', ['Red', 'Blue'])}."


@pytest.mark.parametrize("name", ["on_message", "on_message_sync"])
def test_a_function_is_a_backend(user, settings, name):
    settings.AIUI = {"PROVIDERS": {"default": {"BACKEND": f"{__name__}.{name}"}}}
    answer = run_turn("hi", user=user, answers=["Blue"])
    assert answer.content == f"Hello, {user}.\n\nYou said hi\n\nYou chose Blue."
    assert (answer.status, reasoning(answer).strip()) == ("completed", "Who is it?")


def test_a_message_holds_every_kind_of_element(user):
    @reply
    async def show(msg):
        message = Message("Look:").add_image(png(), alt="Red").add_pdf("/a.pdf", display="side")
        message.add_video("/a.mp4").add_audio("/a.mp3").add_file(b"a,b\n", "a.csv")
        await message.add_code("print(1)", "python").send()

    answer = run_turn("hi", user=user, provider=show)
    image, pdf, *_, file, code = shown = [part.element for part in answer.each(ElementPart)]
    assert [each["type"] for each in shown] == ["image", "pdf", "video", "audio", "file", "code"]
    assert (answer.content, image["alt"], image["width"]) == ("Look:", "Red", 8)
    assert (pdf["display"], file["name"], code["language"]) == ("side", "a.csv", "python")


def test_the_calls_work_from_a_tool_its_threads_and_its_own_loop(builtin):
    async def on_another_loop():
        await say("From a loop.")
        return await ask("Which?")

    @tool
    def work():
        thread = threading.Thread(target=contextvars.copy_context().run, args=(say, "From afar."))
        thread.start()
        thread.join()
        Message().add_image(png()).send()
        return asyncio.run(on_another_loop())

    answer = builtin(calls("work"), "Done.", tools=[work])("Go", answers=["Red"])
    assert answer.content == "From afar.\n\nFrom a loop.\n\nDone."
    assert cards(answer)[0].result == "Red" and len(list(answer.each(ElementPart))) == 1


def test_stop_frees_a_thread_that_waits_for_an_answer(user):
    freed = threading.Event()

    @reply
    def wait(msg):
        try:
            ask("Which?")
        finally:
            freed.set()

    assert run_turn("hi", user=user, provider=wait).status == "cancelled"
    assert freed.wait(10)


def test_outside_a_run_the_error_says_so():
    with pytest.raises(RuntimeError, match="no reply to add to"):
        say("Hello")
