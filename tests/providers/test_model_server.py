import base64

import openai
import pytest

from django_aiui.testing.model_server import ToolCall, Turn

HELLO = {"role": "user", "content": "Hello"}
CALL = {"id": "a", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}


@pytest.fixture
def sdk(model):
    with openai.OpenAI(base_url=model.url, api_key="key", max_retries=0) as client:
        yield client


def test_streamed_and_whole_answers_agree(model, sdk):
    model.play(lambda request: Turn(f"{request.text} you", tool_calls=[ToolCall("f", {"n": 1})]))
    whole = sdk.chat.completions.create(model="m", messages=[HELLO])
    with sdk.chat.completions.stream(model="m", messages=[HELLO]) as stream:
        streamed = stream.get_final_completion()
    for completion in (whole, streamed):
        [choice] = completion.choices
        assert (choice.message.content, choice.finish_reason) == ("Hello you", "tool_calls")
        assert choice.message.tool_calls[0].function.arguments == '{"n": 1}'
    assert not model.closed.is_set()


@pytest.mark.parametrize(
    ("messages", "rule"),
    [
        ([{"role": "assistant", "tool_calls": [CALL]}, HELLO], "have no result"),
        ([{"role": "tool", "tool_call_id": "a", "content": "4"}], "no preceding tool call"),
        ([{"role": "assistant", "tool_calls": [CALL, CALL]}], "an id of its own"),
        ([{"role": "assistant", "content": ""}, HELLO], "is empty"),
        ([{"role": "assistant", "content": [IMAGE]}, HELLO], "only allowed"),
    ],
)
def test_refuses_what_real_servers_refuse(model, sdk, messages, rule):
    with pytest.raises(openai.BadRequestError, match=rule):
        sdk.chat.completions.create(model="m", messages=[HELLO, *messages])
    assert rule in model.rejected.pop()


def test_tells_when_a_client_leaves(model, sdk):
    model.play([Turn("Wait", hang=True)])
    with sdk.chat.completions.create(model="m", messages=[HELLO], stream=True):
        assert model.hanging.wait(10)
    assert model.closed.wait(10)


def test_generates_images(model, sdk):
    [image] = sdk.images.generate(prompt="A boat").data
    assert (base64.b64decode(image.b64_json), image.revised_prompt) == (model.image, "A boat")
