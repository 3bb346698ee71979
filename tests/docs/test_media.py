import re

import boto3
from django.core.files.uploadedfile import SimpleUploadedFile
from moto.server import ThreadedMotoServer

from django_aiui import post_message
from django_aiui.chat.rendering.markdown import render
from django_aiui.providers import RunEvent
from django_aiui.providers.agent import BuiltinAgent
from django_aiui.testing import ScriptedProvider, run_turn
from tests.docs.examples import example, run, shop_package
from tests.media import samples
from tests.providers.replies import calls, cards

INVOICES = """# shop/invoices.py
from tests.media.samples import pdf

class Invoice:
    number = 7

    def render_pdf(self):
        return pdf("Pay 40")
"""


def test_a_figure_is_shown_and_the_model_gets_its_url(model, user):
    sales_chart = run(example("docs/media.md", "def sales_chart"))["sales_chart"]
    agent = BuiltinAgent(model="scripted", base_url=model.url, tools=[sales_chart])
    model.play([calls("sales_chart", year=2026), "There."])

    reply = run_turn("Sales?", user=user, provider=agent)

    [image] = reply.elements
    assert image["url"].startswith("/api/chat/media/")
    assert cards(reply)[0].result == {"year": 2026, "chart": image["url"]}


def test_the_rule_shows_an_invoice(settings, user, tmp_path):
    settings.AIUI = run(example("docs/media.md", "MEDIA_RULES"))["AIUI"]
    with shop_package(tmp_path, INVOICES, example("docs/media.md", "def invoice")):
        from shop.invoices import Invoice

        billing = ScriptedProvider([RunEvent.tool_completed("bill", {"bill": Invoice()}, "1")])
        [shown] = run_turn("My bill", user=user, provider=billing).elements

    assert (shown["type"], shown["name"]) == ("pdf", "7.pdf")


def test_only_the_listed_hosts_images_load(settings):
    settings.AIUI = run(example("docs/media.md", "IMAGE_HOSTS"))["AIUI"]
    hosts = ["cdn.example.com", "eu.images.example.com", "example.com"]
    html = render(" ".join(f"![a](https://{host}/a.png)" for host in hosts))
    assert re.findall(r'<img [^>]*?src="https://([^/]+)', html) == hosts[:2]


def test_a_provider_reads_each_kind_of_upload(client, user):
    client.force_login(user)
    files = {"a.txt": b"Hello", "b.png": samples.picture(), "c.wav": samples.sound()}
    forms = [{"file": SimpleUploadedFile(*file), "session_id": "s"} for file in files.items()]
    ids = [client.post("/api/chat/attachments", form).json()["id"] for form in forms]
    reader = run(example("docs/media.md", "class Reader"))["Reader"]()

    reply = run_turn("Read", user=user, provider=reader, session_id="s", attachment_ids=ids)

    text, image, other = reply.content.strip().split("\n\n")
    assert (text, other) == ("a.txt: Hello", f"c.wav: {len(files['c.wav'])} bytes")
    assert re.fullmatch(r"b.png: \d+ bytes of image/(png|jpeg)", image)


def test_files_go_to_the_bucket(settings, user, monkeypatch, request):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    request.addfinalizer(server.stop)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    bucket = boto3.Session().resource("s3").Bucket("chat")
    bucket.create()
    before = set(bucket.objects.all())  # moto keeps one store for the whole process.
    settings.STORAGES = run(example("docs/media.md", "S3Storage"))["STORAGES"]

    post_message("Look", user=user, session_id="s", elements=[samples.picture()])

    [stored] = set(bucket.objects.all()) - before
    assert stored.key.startswith("aiui/")
    assert stored.get()["Body"].read() == samples.picture()
