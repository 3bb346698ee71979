"""Finds the `@tool` functions in the `tools.py` of the project and of each installed app."""

import os
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from django.apps import apps
from django.conf import settings
from django.utils.module_loading import module_has_submodule

from django_aiui.providers.tools.definition import Tool


def project_tools() -> dict[str, list[Tool]]:
    """The tools of each name. More than one is a clash."""
    found: dict[str, list[Tool]] = {}
    for module in _modules():
        for value in vars(module).values():
            # `isinstance` would evaluate any lazy object that the module holds.
            if issubclass(type(value), Tool) and value not in found.setdefault(value.name, []):
                found[value.name].append(value)
    return found


def _modules() -> Iterator[ModuleType]:
    packages = [*_settings_packages(), *(app.name for app in apps.get_app_configs())]
    modules = [
        import_module(f"{package}.tools")
        for package in packages
        if module_has_submodule(import_module(package), "tools")
    ]
    yield from modules
    seen = {Path(module.__file__).resolve() for module in modules if module.__file__}
    for file in {(folder / "tools.py").resolve() for folder in _project_folders()} - seen:
        if file.is_file():
            yield _import_file(file)


def _settings_packages() -> Iterator[str]:
    """For `shop.settings.live`, `shop.settings` and `shop`."""
    name = os.environ.get("DJANGO_SETTINGS_MODULE", "")
    while name := name.rpartition(".")[0]:
        yield name


def _project_folders() -> Iterator[Path]:
    if base := getattr(settings, "BASE_DIR", None):
        yield Path(base)
    if getattr(settings, "ROOT_URLCONF", "") == "aiui_site.urls":
        yield Path.cwd()


def _import_file(file: Path) -> ModuleType:
    """As `tools` where the project can import it so, lest it run twice."""
    spec = find_spec("tools")
    if spec and spec.origin and Path(spec.origin).resolve() == file:
        return import_module("tools")
    spec = spec_from_file_location(f"aiui_tools_in_{file.parent.name}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
