"""Agents that are kept in the database."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from django_aiui.chat.models import Agent
from django_aiui.providers.registry import provider_settings
from django_aiui.providers.tools import resolver
from django_aiui.providers.tools.builtin import builtin_tools


class ToolsField(forms.MultipleChoiceField):
    widget = forms.CheckboxSelectMultiple({"class": "aiui-tools"})

    def valid_value(self, value: str) -> bool:
        return True  # `Agent.clean` knows better what is wrong with a name.


class LinesField(forms.CharField):
    """A list of text, as one item a line."""

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return "\n".join(" ".join(str(item).splitlines()) for item in value)
        return value

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.prepare_value(initial or []) != "\n".join((data or "").splitlines())


class AgentForm(forms.ModelForm):
    provider = forms.ChoiceField(label=_("Provider"), initial="default")
    tools = ToolsField(label=_("Tools"), required=False)
    starters = LinesField(
        label=_("Starter prompts"),
        required=False,
        widget=forms.Textarea({"rows": 4, "class": "vLargeTextField"}),
        help_text=_("One a line. They are offered in an empty chat."),
    )

    class Meta:
        help_texts = {
            "description": _("Users see it when they pick an agent."),
            "model": _("If empty, the provider's own."),
        }
        widgets = {
            name: forms.Textarea({"rows": 2, "class": "vLargeTextField"})
            for name in ("role", "goal", "backstory")
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        agent = self.instance
        if agent.pk is None:
            self.initial.setdefault("tools", [tool.name for tool in builtin_tools()])
        # What the agent has stays on offer, so that a save never drops it unseen.
        self._offer("provider", [*provider_settings(), agent.provider])
        self._offer("tools", [*resolver.names(), *agent.tools])

    def _offer(self, name: str, values: list[str]) -> None:
        field = self.fields.get(name)
        if isinstance(field, forms.ChoiceField):
            field.choices = [(value, value) for value in dict.fromkeys(values)]

    def clean_starters(self) -> list[str]:
        """One that came from the API may have several lines, and keeps them until it is edited."""
        edited = "starters" in self.changed_data or self.instance.pk is None
        return self.cleaned_data["starters"] if edited else self.instance.starters


@admin.register(Agent)
class AgentAdmin(admin.ModelAdmin):
    form = AgentForm
    list_display = ["name", "description", "provider", "model", "tool_names", "open_to"]
    search_fields = ["name", "description", "instructions"]
    filter_horizontal = ["groups"]
    save_as = True
    fieldsets = [
        (None, {"fields": ["name", "description", "instructions", "tools", "starters"]}),
        (_("Model"), {"fields": ["provider", "model", "reflection"]}),
        (_("Persona"), {"fields": ["role", "goal", "backstory"], "classes": ["collapse"]}),
        (_("Access"), {"fields": ["groups"]}),
    ]

    class Media:
        css = {"all": ["aiui/admin/admin.css"]}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Agent]:
        return super().get_queryset(request).prefetch_related("groups")

    @admin.display(description=_("tools"))
    def tool_names(self, agent: Agent) -> str:
        return ", ".join(agent.tools)

    @admin.display(description=_("open to"))
    def open_to(self, agent: Agent) -> str:
        return ", ".join(group.name for group in agent.groups.all()) or str(_("Everyone"))
