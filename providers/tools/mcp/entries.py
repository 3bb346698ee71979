"""Reads `AIUI["MCP_SERVERS"]`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from django_aiui.conf import config


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    command: str | Path = ""
    args: list[str | Path] = []
    env: dict[str, str] = {}
    cwd: Path | None = None
    url: str = ""
    headers: dict[str, str] = {}
    prefix: str = ""
    permission: str = ""
    needs_approval: bool = False
    timeout: float = 0

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        return self


def read_settings() -> tuple[dict[str, Entry], list[str]]:
    if config().MCP_SERVERS and not find_spec("mcp"):
        return {}, ['MCP_SERVERS needs the SDK: pip install "django-aiui[mcp]".']
    entries, faults = {}, []
    for name, given in config().MCP_SERVERS.items():
        try:
            entries[name] = Entry.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, ("MCP_SERVERS", name, *first["loc"])))
            faults.append(f"{place}: {first['msg']}.")
    return entries, faults


def mcp_setting_faults() -> list[str]:
    return read_settings()[1]
