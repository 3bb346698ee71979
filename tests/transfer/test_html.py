import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.transfer.chats import ODD, export, tell_everything


@pytest.fixture
def saved(start_site, tmp_path):
    client = start_site(aiui={"IMAGE_HOSTS": ["127.0.0.1"]}).client()
    tell_everything(client)
    path = tmp_path / "chat.html"
    path.write_bytes(export(client, "html").content)
    return path


def test_the_file_shows_everything_and_asks_nobody(saved, browser):
    backgrounds = set()
    for scheme in ("light", "dark"):
        # Without its policy, so that the markup alone is shown to ask for nothing.
        page = browser.new_page(color_scheme=scheme, bypass_csp=True)
        asked = []
        page.on("request", lambda request, asked=asked: asked.append(request.url))
        page.goto(saved.as_uri())
        for image in page.locator("img").all():
            image.scroll_into_view_if_needed()
        page.wait_for_function("[...document.images].every(image => image.naturalWidth)")
        page.wait_for_function("document.querySelector('audio').duration > 0")
        assert page.locator("img").count() == 3
        assert page.locator("script, iframe, link, form, video, button:visible").count() == 0
        assert page.locator(".aiui-bubble").first.inner_text() == ODD
        assert [url for url in asked if not url.startswith("data:")] == [saved.as_uri()]
        assert Axe().run(page).response["violations"] == []
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        page.close()
    assert len(backgrounds) == 2

    page = browser.new_page()
    page.goto(saved.as_uri())
    page.wait_for_function("() => document.images[0].naturalWidth")
    with page.expect_download() as download:
        page.get_by_text("report.pdf").click()
    assert download.value.suggested_filename == "report.pdf"
    assert download.value.path().read_bytes().startswith(b"%PDF")
    page.close()
