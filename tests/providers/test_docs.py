"""The part type of docs/providers.md, as it stands there."""

from django_aiui.chat.rendering import render_message
from django_aiui.testing import run_turn
from tests.docs.examples import example, shop_package


def test_a_part_of_ones_own_is_replaced_and_drawn(settings, user, tmp_path):
    template = tmp_path / "templates/aiui/parts/shop.forecast.html"
    template.parent.mkdir(parents=True)
    template.write_text(example("docs/providers.md", "shop.forecast.html"), encoding="utf-8")
    settings.TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": [tmp_path / "templates"]}]
    settings.AIUI = {"PROVIDERS": {"default": {"BACKEND": "shop.weather.Weather"}}}
    with shop_package(tmp_path, example("docs/providers.md", "# shop/weather.py")):
        html = render_message(run_turn("Oslo", user=user))
    assert "<p>Oslo: 4 °C</p>" in html and html.count("Oslo") == 1
