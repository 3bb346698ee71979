"""The tools that every site has."""

from django_aiui.providers.tools.builtin.calculator import calculator
from django_aiui.providers.tools.definition import Tool


def builtin_tools() -> list[Tool]:
    return [calculator]
