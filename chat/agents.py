"""The agents of a site: from its providers, its YAML file and its database."""

import asyncio
import logging
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from asgiref.sync import async_to_sync
from django.core.exceptions import ImproperlyConfigured
from django.utils.translation import gettext as _
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from django_aiui.chat.models import Agent
from django_aiui.chat.refusals import Refusal
from django_aiui.conf import config
from django_aiui.db import query
from django_aiui.providers import AgentSpec
from django_aiui.providers.registry import get_provider, provider_settings

logger = logging.getLogger("django_aiui")
DEFAULT = "default"


def declared_agents() -> dict[str, AgentSpec]:
    """One agent for each provider, and those of the YAML file, which is read when it changes."""
    agents = {alias: AgentSpec(name=alias, provider=alias) for alias in provider_settings()}
    if path := config().AGENTS_FILE:
        try:
            agents |= _read_file(Path(path), Path(path).stat().st_mtime_ns)
        except (OSError, yaml.YAMLError, ValueError) as failure:
            raise ImproperlyConfigured(f"The agents file {path}: {failure}") from failure
    return agents


@lru_cache(maxsize=1)
def _read_file(path: Path, version: int) -> dict[str, AgentSpec]:
    document = yaml.safe_load(path.read_bytes())
    if not isinstance(document, dict) or not isinstance(document.get("agents"), dict):
        raise ValueError("it must have `agents:`, and under that each agent's name.")
    return {str(name): _spec(str(name), entry or {}) for name, entry in document["agents"].items()}


@with_config(ConfigDict(extra="forbid", coerce_numbers_to_str=True))
class _Entry(TypedDict, total=False):
    provider: str
    description: str
    instructions: str
    model: str
    tools: tuple[str, ...]
    reflection: bool
    role: str
    goal: str
    backstory: str
    starters: tuple[str, ...]
    groups: tuple[str, ...]


def _spec(name: str, entry: Any) -> AgentSpec:
    if isinstance(entry, dict):
        # A key left empty is not set, and PraisonAI's files repeat the name inside the entry.
        entry = {key: value for key, value in entry.items() if value is not None and key != "name"}
    try:
        spec = AgentSpec(name=name, **TypeAdapter(_Entry).validate_python(entry))
    except ValidationError as failure:
        first = failure.errors()[0]
        place = ".".join(map(str, (name, *first["loc"])))
        raise ValueError(f"{place}: {first['msg']}.") from None
    if spec.provider not in provider_settings():
        raise ValueError(f'{name}.provider: AIUI["PROVIDERS"] has no "{spec.provider}".')
    return spec


def agents_for(user: Any) -> list[AgentSpec]:
    """The agents that `user` may chat with, `default` first."""
    agents = declared_agents()
    stored = [agent.spec() for agent in Agent.objects.prefetch_related("groups")]
    for spec in [*stored, *async_to_sync(_listed_agents)()]:
        agents.setdefault(spec.name, spec)
    return [_with_starters(spec) for spec in _open_to(user, list(agents.values()))]


async def find_agent(name: str | None, user: Any) -> AgentSpec:
    """The agent of that name, if `user` may chat with it."""
    name = name or DEFAULT
    spec = (
        declared_agents().get(name)
        or await query(_stored_agent, name)
        or next((spec for spec in await _listed_agents() if spec.name == name), None)
    )
    if spec is None or (spec.groups and not await query(_open_to, user, [spec])):
        raise Refusal("unknown_agent", _("You have no agent named “%(name)s”.") % {"name": name})
    return spec


def _stored_agent(name: str) -> AgentSpec | None:
    agent = Agent.objects.filter(name=name).first()
    return agent.spec() if agent else None


async def _listed_agents() -> list[AgentSpec]:
    """What the providers' own `list_agents` give. One that fails must not hide the rest."""

    async def of(alias: str) -> list[AgentSpec]:
        try:
            listed = await asyncio.wait_for(get_provider(alias).list_agents(), 5)
            return [AgentSpec(a["name"], alias, a.get("description") or "") for a in listed]
        except Exception:
            logger.exception("Provider %s could not list its agents", alias)
            return []

    return [spec for alias in provider_settings() for spec in await of(alias)]


def _open_to(user: Any, specs: list[AgentSpec]) -> list[AgentSpec]:
    if getattr(user, "is_superuser", False) or not any(spec.groups for spec in specs):
        return specs
    groups = {group.name for group in user.groups.all()} if hasattr(user, "groups") else set()
    return [spec for spec in specs if not spec.groups or groups.intersection(spec.groups)]


def _with_starters(spec: AgentSpec) -> AgentSpec:
    if spec.starters or spec.name not in provider_settings():
        return spec
    return replace(spec, starters=tuple(map(str, get_provider(spec.provider).starters)))
