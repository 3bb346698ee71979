"""Markdown on the real page, live and after a reload."""

from playwright.sync_api import expect

from tests.page import plays
from tests.page.chat import send

FORMULA = " + ".join(f"a_{{{n}}} x^{{{n}}}" for n in range(16))
REPLY = f"""Enter the price ($) and the tax ($), as in <https://a.test/$x$>.

| Name | Revenue ($) | Cost ($) |
|---|---|---|
| Luigi | $$ | `a || b` |
| Sakura | $$ | Japanese |

So ${FORMULA}$ holds.

Django هو إطار عمل لتطوير الويب.

- Luigi ($$)
- Sakura ($$)
- Python لغة سهلة"""


async def reply_and_wait(gates):
    async for event in plays.typed(REPLY):
        yield event
    await plays.passing(gates, "never")


def test_prices_tables_arabic_and_a_long_formula_show_as_written_on_a_phone(page, gates):
    page.set_viewport_size({"width": 360, "height": 740})
    text = send(page, reply_and_wait, gates=gates.folder).locator(".aiui-text")

    def check():
        expect(text.locator("li")).to_have_text(["Luigi ($$)", "Sakura ($$)", "Python لغة سهلة"])
        expect(text.locator("p").first).to_have_text(
            "Enter the price ($) and the tax ($), as in https://a.test/$x$."
        )
        expect(text.locator("th")).to_have_text(["Name", "Revenue ($)", "Cost ($)"])
        expect(text.locator("td")).to_have_text(
            ["Luigi", "$$", "a || b", "Sakura", "$$", "Japanese"]
        )
        for arabic in (text.locator("p").last, text.locator("li").last):
            expect(arabic).to_have_css("direction", "rtl")
        assert text.locator("math").bounding_box()["width"] > 360
        assert text.evaluate("text => text.scrollWidth === text.clientWidth")

    check()
    page.reload()
    check()
    gates.open("never")
    expect(page.locator("article[data-role=assistant]")).to_have_attribute(
        "data-status", "completed"
    )
    page.reload()
    check()
