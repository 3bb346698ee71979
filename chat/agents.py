"""The agents of a site: from its providers, its YAML file and its database."""

import asyncio
import logging
from dataclasses import replace
from typing import Any

from asgiref.sync import async_to_sync
from django.utils.translation import gettext as _

from django_aiui.chat.agents_file import declared_agents
from django_aiui.chat.models import Agent
from django_aiui.chat.refusals import Refusal
from django_aiui.db import query
from django_aiui.providers import AgentSpec
from django_aiui.providers.registry import get_provider, load_provider, provider_settings

logger = logging.getLogger("django_aiui")
DEFAULT = "default"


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
        raise unknown_agent(name)
    return spec


def unknown_agent(name: str) -> Refusal:
    return Refusal("unknown_agent", _("You have no agent named “%(name)s”.") % {"name": name})


def _stored_agent(name: str) -> AgentSpec | None:
    agent = Agent.objects.filter(name=name).first()
    return agent.spec() if agent else None


async def _listed_agents() -> list[AgentSpec]:
    """What the providers' own `list_agents` give. One that fails must not hide the rest."""

    async def of(alias: str) -> list[AgentSpec]:
        try:
            provider = await load_provider(alias)
            listed = await asyncio.wait_for(provider.list_agents(), 5)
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
