import asyncio

import orjson
import pytest
from django.contrib.auth.models import User
from django.core.files.storage import FileSystemStorage

from django_aiui.chat.models import Session
from django_aiui.media import limits
from django_aiui.media.collecting import Collector
from django_aiui.media.intake import Intake
from django_aiui.media.models import Attachment
from django_aiui.media.reading import StoredFile
from django_aiui.media.shapes import settled
from tests.media import samples
from tests.media.samples import PNG, b64, data_url


class FullDisk(FileSystemStorage):
    def _save(self, name, content):
        raise OSError("No space left on device")


async def test_the_same_bytes_are_stored_once_in_a_session(intake, folder):
    results = await asyncio.gather(*(intake.take_result([PNG, data_url(PNG)]) for _ in range(8)))
    assert len({element["url"] for taken in results for element in taken.elements}) == 1
    assert {len(taken.elements) for taken in results} == {1}
    assert len(folder()) == 1


async def test_a_stored_files_own_url_gives_its_element(intake):
    [stored] = (await intake.take_result(PNG)).elements
    [again] = await intake.take_element({"type": "image", "url": stored["url"]})
    assert (again["attachment_id"], again["width"]) == (stored["attachment_id"], 40)


async def test_a_lazy_queryset_is_run_off_the_loop(intake):
    taken = await intake.take_result({"users": User.objects.values("username")})
    assert taken.value == {"users": [{"username": "media-owner"}]}


@pytest.mark.parametrize(
    ("draft", "final"),
    [
        (
            lambda data: {"type": "image_generation.partial_image", "b64_json": data},
            lambda data: {"type": "image_generation.completed", "b64_json": data},
        ),
        (
            lambda data: {
                "type": "response.image_generation_call.partial_image",
                "item_id": "ig_1",
                "partial_image_b64": data,
            },
            lambda data: {"item": {"type": "image_generation_call", "id": "ig_1", "result": data}},
        ),
        (
            lambda data: {"type": "image", "id": "mine", "url": data, "partial": True},
            lambda data: {"type": "image", "id": "mine", "url": data},
        ),
    ],
)
@pytest.mark.parametrize("last_draft", ["green", "blue"])
async def test_drafts_share_an_id_and_only_the_final_is_kept(
    intake, folder, draft, final, last_draft
):
    shown = []
    for make, color in ((draft, "red"), (draft, last_draft), (final, "blue")):
        shown += await intake.take_element(make(data_url(samples.picture(color=color))))
    assert len({element["id"] for element in shown}) == 1
    assert [element.get("partial") for element in shown] == [True, True, None]
    assert [file.read_bytes() for file in folder()] == [samples.picture(color="blue")]


async def test_a_draft_never_takes_an_earlier_image_with_it(intake):
    [earlier] = (await intake.take_result(PNG)).elements
    await intake.take_element({"type": "image_generation.partial_image", "b64_json": b64(PNG)})
    final = {"type": "image_generation.completed", "b64_json": b64(samples.picture(color="red"))}
    [first] = await intake.take_element(final)
    [second] = await intake.take_element(final)
    assert first["id"] != second["id"]
    assert await StoredFile(earlier).read() == PNG


@pytest.mark.parametrize(
    ("element", "error"),
    [
        ({"type": "image", "url": "javascript:alert(1)"}, "must start with"),
        ({"type": "pdf", "url": "//example.com/a.pdf"}, "must start with"),
        ({"type": "file", "url": "/\\example.com"}, "must start with"),
        ({"type": "file", "url": "/\t/example.com"}, "must start with"),
        ({"type": "hologram", "url": "https://example.com/a"}, "“hologram” is not a type"),
        ({"type": "image"}, "no URL or content"),
        ({"type": "code", "content": "é" * 600_000}, "limit of 1 MB"),
        ({"type": "image", "url": data_url(samples.HTML_WITH_SCRIPT)}, "not the image"),
        ({"type": "image", "url": data_url(samples.png_that_claims(10_001, 10_000))}, "100 mega"),
        ({"type": "image", "url": data_url(samples.png_that_claims(60_000, 60_000))}, "100 mega"),
        ({"type": "file", "url": data_url(b"\x7fELF\x02\x01" + bytes(99))}, "Executable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
async def test_an_invalid_element_gives_a_placeholder(intake, element, error):
    [shown] = await intake.take_element({**element, "id": "mine"})
    assert error in shown["error"]
    assert shown["id"] == "mine"
    assert not shown.keys() & {"url", "content"}


async def test_a_provider_cannot_claim_a_stored_file(intake):
    claims = {"attachment_id": "1", "preview_url": "javascript:x", "width": "9px", "display": "x"}
    [shown] = await intake.take_element({"type": "image", "id": 7, "url": "/a.png", **claims})
    assert shown == {"id": "7", "type": "image", "url": "/a.png", "display": "inline"}


async def test_a_generated_file_over_the_limit_is_refused(intake, folder):
    [element] = (await intake.take_result(bytes(limits.GENERATED_BYTES + 1))).elements
    assert "limit of 100 MB" in element["error"]
    assert folder() == []


async def test_a_flood_of_files_ends_in_one_placeholder(intake, monkeypatch):
    monkeypatch.setattr(limits, "ELEMENTS_PER_VALUE", 2)
    taken = await intake.take_result([samples.picture(size=(n, n)) for n in range(1, 6)])
    assert [e.get("error") for e in taken.elements][1:] == [
        None,
        "Only the first 2 files are shown.",
    ]
    assert taken.value[2:] == ["[not kept: too many files]"] * 3


async def test_a_result_over_a_megabyte_is_kept_as_a_file(intake):
    rows = [{"n": n, "name": "é" * 50} for n in range(12_000)]
    taken = await intake.take_result(rows)
    assert taken.value.startswith('[{"n":0,')
    assert taken.full_url in taken.value
    assert len(taken.value) < 60_000
    row = await Attachment.objects.aget()
    assert (row.url, row.content_type) == (taken.full_url, "application/json")
    assert orjson.loads(await StoredFile(row.element()).read()) == rows


async def test_arguments_keep_their_links_and_lose_their_base64(intake):
    value = await intake.take_value({"mask": data_url(PNG), "like": "https://example.com/a.png"})
    row = await Attachment.objects.aget()
    assert value == {"mask": row.url, "like": "https://example.com/a.png"}


async def test_a_full_account_gets_a_placeholder_that_says_so(reply, folder):
    def check_room(size):
        raise RuntimeError(f"No room for {size} bytes.")

    taken = await Intake(reply.session_id, reply.pk, check_room=check_room).take_result(PNG)
    assert taken.elements[0]["error"] == f"No room for {len(PNG)} bytes."
    assert folder() == []


async def test_when_storage_fails_only_the_element_keeps_the_data(intake, settings):
    settings.STORAGES = {**settings.STORAGES, "aiui": {"BACKEND": f"{__name__}.FullDisk"}}
    taken = await intake.take_result({"data": [{"b64_json": b64(PNG)}]})
    assert taken.elements[0]["url"] == data_url(PNG)
    assert taken.value == {"data": [{"b64_json": "[image shown to the user, but not stored]"}]}
    assert not await Attachment.objects.aexists()


async def test_a_session_deleted_mid_run_leaves_no_file(intake, folder):
    [element] = (await intake.take_result(samples.noise((400, 400)))).elements
    await StoredFile(element).picture()
    assert len(folder()) == 2
    await Session.objects.all().adelete()
    [late] = (await intake.take_result(PNG)).elements
    assert "deleted" in late["error"]
    assert folder() == []
    with pytest.raises(FileNotFoundError):
        await StoredFile(element).read()


@pytest.mark.parametrize(
    ("url", "args", "waits"),
    [
        ("https://elsewhere.example/a.png?q=1", {"u": "https://ELSEWHERE.example/x"}, True),
        ("https://secret.cdn.elsewhere.example/a.png", {"site": ["elsewhere.example"]}, True),
        ("https://elsewhere.example/a.png", {"u": "elsewhere%2Eexample"}, True),
        ("https://xn--bcher-kva.example/a.png", {"u": "bücher.example"}, True),
        ("https://bücher.example/a.png", {"u": "xn--bcher-kva.example"}, True),
        ("/logout/?x=.png", {"u": "/logout/"}, True),
        ("https://images.example/a.png", {"prompt": "a cat"}, False),
        ("https://cdn.shop.example/a.png", {"u": "https://cdn.shop.example/a.png"}, False),
    ],
)
async def test_a_host_that_the_model_chose_waits_for_a_click(intake, settings, url, args, waits):
    settings.AIUI = {**settings.AIUI, "IMAGE_HOSTS": [".shop.example"]}
    [element] = (await intake.take_result({"type": "image", "url": url}, args)).elements
    assert (element.get("on_click", False), element.get("pending", False)) == (waits, not waits)
    assert "pending" not in settled(element)


async def test_a_host_stays_suspect_when_another_tool_hands_it_back(intake):
    await intake.take_result("Saved.", {"note": "https://elsewhere.example/secret.png"})
    [element] = (await intake.take_result("https://elsewhere.example/secret.png", {})).elements
    assert element["on_click"]


def test_media_can_be_collected_without_an_event_loop(reply):
    given = {"type": "image", "id": "kept", "url": data_url(PNG)}
    [element] = Collector(reply.session_id).collect(given, own_ids=True).elements
    assert (element["id"], element["url"]) == ("kept", Attachment.objects.get().url)


async def test_a_host_is_distrusted_from_when_the_model_first_names_it(intake):
    async def waits(name):
        [element] = (await intake.take_result(f"https://example.com/{name}.png")).elements
        return "on_click" in element

    intake.distrust({"query": "pens"})
    assert not await waits("a")
    intake.distrust({"site": "EXAMPLE.com"})
    intake.distrust({"query": "ink"})
    assert [await waits("b"), await waits("c")] == [True, True]
