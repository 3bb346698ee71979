import sys
from datetime import date
from decimal import Decimal
from typing import Literal

import pytest

from django_aiui.providers import RunContext, resolver, tool
from django_aiui.providers.tools import ToolNameError

STOCK = """
from django_aiui.providers import tool

@tool
def {name}(item: str) -> str:
    return "{where}"

def helper(): ...
"""


@pytest.fixture
def write(tmp_path, monkeypatch, settings):
    """Writes a tools.py in a folder of a project that is on the path."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(folder, name="stock", source=STOCK):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "__init__.py").touch()
        (tmp_path / folder / "tools.py").write_text(source.format(name=name, where=folder))
        resolver.forget()
        return tmp_path / folder

    yield write
    resolver.forget()
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


def install(settings, *apps):
    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, *apps]


async def source_of(name):
    [found] = await resolver.resolve([name])
    return found("pen")


def test_the_schema_comes_from_hints_and_docstring():
    @tool
    def book(day: date, run: RunContext, schema: Literal["a", "b"] = "a", price: "Decimal" = 1):
        """Book a room.

        Args:
            day: The first night.
        """

    assert book.description == "Book a room."
    assert book.parameters["required"] == ["day"]
    assert list(book.parameters["properties"]) == ["day", "schema", "price"]
    day = {"type": "string", "format": "date", "description": "The first night."}
    assert book.parameters["properties"]["day"] == day


def test_a_misspelt_option_cannot_leave_a_tool_unguarded():
    with pytest.raises(TypeError, match="need_approval"):
        tool(name="refund", need_approval=True)(lambda: None)


async def test_finds_only_the_decorated_functions_of_an_app(write, settings):
    write("depot")
    install(settings, "depot")
    assert await source_of("stock") == "depot"
    with pytest.raises(ToolNameError):
        resolver.validate(["helper"])


async def test_finds_the_projects_tools(write, settings, monkeypatch):
    write("config", "beside_settings")
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "config.settings")
    settings.BASE_DIR = write("base", "in_base_dir")
    monkeypatch.chdir(write("work", "in_working_folder"))
    assert await source_of("beside_settings") == "config"
    assert await source_of("in_base_dir") == "base"
    assert await source_of("in_working_folder") == "work"
    settings.ROOT_URLCONF = "config.urls"
    assert "in_working_folder" not in resolver.names()


def test_two_tools_of_one_name_are_an_error(write, settings):
    write("depot"), write("store")
    install(settings, "depot", "store")
    with pytest.raises(ToolNameError, match=r"depot\.tools, store\.tools"):
        resolver.validate(["stock"])
    assert len(resolver.check()) == 1


async def test_a_tool_that_is_found_twice_is_one_tool(write, settings):
    settings.BASE_DIR = write("depot")
    write("store", source="from depot.tools import stock")
    install(settings, "depot", "store")
    assert await source_of("stock") == "depot"


async def test_the_project_comes_before_built_ins_and_the_registry_after(write, settings):
    write("depot", "calculator")
    install(settings, "depot")
    resolver.register(tool(name="chart")(lambda item: "registry"))
    resolver.register(tool(name="extra")(lambda item: "registry"))
    try:
        assert await source_of("calculator") == "depot"
        assert await source_of("extra") == "registry"
        assert (await resolver.resolve(["chart"]))[0].icon == "📊"
    finally:
        resolver.unregister("chart")
        resolver.unregister("extra")


def test_a_hint_with_no_schema_fails_the_check(write, settings):
    write("depot", source="import socket\n" + STOCK.replace("item: str", "item: socket.socket"))
    install(settings, "depot")
    [fault] = resolver.check()
    assert "'stock' cannot be loaded" in fault and "socket" in fault


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("calculater", "Did you mean 'calculator'"),
        ("os.system", "Define it with @tool"),
        ("execute_command", "ALLOWED_TOOLS"),
        ("generate_image", "AIUI_IMAGE_MODEL"),
    ],
)
async def test_an_unknown_name_gets_advice(name, advice):
    with pytest.raises(ToolNameError, match=advice):
        resolver.validate(["chart", name])
    with pytest.raises(ToolNameError, match=advice):
        await resolver.resolve(["chart", name])


async def test_praisonai_tools_need_the_allow_list(settings, monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    pytest.importorskip("praisonaiagents")
    settings.AIUI = {"ALLOWED_TOOLS": ["list_files"]}
    [found] = await resolver.resolve(["list_files"])
    assert "directory" in found.parameters["properties"]
    with pytest.raises(ToolNameError):
        resolver.validate(["delete_file"])


async def test_community_tools_need_the_allow_list(write, settings):
    source = "def weather(city: str):\n    return 'sunny'\ndef shell(line: str): ..."
    (write("praisonai_tools") / "__init__.py").write_text(source)
    settings.AIUI = {"ALLOWED_TOOLS": ["weather"]}
    assert await source_of("weather") == "sunny"
    with pytest.raises(ToolNameError):
        resolver.validate(["shell"])


async def test_praisonais_alias_loads_and_a_group_names_its_tools(settings, monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    pytest.importorskip("praisonaiagents")
    settings.AIUI = {"ALLOWED_TOOLS": ["web_search", "file_tools", "TavilyTools"]}
    [found] = await resolver.resolve(["web_search"])
    assert (found.name, "query" in found.parameters["properties"]) == ("web_search", True)
    for group, member in ("file_tools", "read_file"), ("TavilyTools", "tavily_search"):
        with pytest.raises(ToolNameError, match=f"group of tools.*{member}"):
            resolver.validate([group])


def test_a_positional_only_parameter_is_refused_before_any_call():
    def double(number: int, /):
        return number * 2

    resolver.register(double)
    try:
        with pytest.raises(ToolNameError, match="positional-only"):
            resolver.validate(["double"])
    finally:
        resolver.unregister("double")
