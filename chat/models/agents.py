from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db import models
from django.utils.translation import gettext_lazy as _

from django_aiui.providers import AgentSpec
from django_aiui.providers.registry import provider_settings
from django_aiui.values import clean_text

TEXTS = ("name", "description", "provider", "instructions", "model", "role", "goal", "backstory")
LISTS = ("tools", "starters")


class Agent(models.Model):
    name = models.CharField(_("name"), max_length=100, unique=True)
    description = models.CharField(_("description"), max_length=300, blank=True)
    provider = models.CharField(_("provider"), max_length=100, default="default")
    instructions = models.TextField(_("instructions"), blank=True)
    model = models.CharField(_("model"), max_length=200, blank=True)
    tools = models.JSONField(_("tools"), default=list, blank=True)
    reflection = models.BooleanField(_("critique and revise each answer"), default=False)
    role = models.TextField(_("role"), blank=True)
    goal = models.TextField(_("goal"), blank=True)
    backstory = models.TextField(_("backstory"), blank=True)
    starters = models.JSONField(_("starter prompts"), default=list, blank=True)
    groups = models.ManyToManyField(
        "auth.Group",
        blank=True,
        related_name="aiui_agents",
        verbose_name=_("groups"),
        help_text=_("Only their members may use this agent. With none, everyone may."),
    )

    class Meta:
        verbose_name = _("agent")
        verbose_name_plural = _("agents")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        faults = {
            field: fault
            for field in (*TEXTS, *LISTS)
            if (fault := self._shape_fault(field) or self._meaning_fault(field))
        }
        if faults:
            raise ValidationError(faults)

    def _shape_fault(self, field: str) -> str | None:
        value = getattr(self, field)
        texts = value if field in LISTS else [value]
        if not isinstance(texts, list | tuple) or not all(isinstance(t, str) for t in texts):
            return str(
                _("This must be a list of text.") if field in LISTS else _("This must be text.")
            )
        if any(clean_text(text) != text for text in texts):
            return str(_("This has a NUL or half a surrogate pair, which cannot be stored."))
        if field in LISTS and not all(text.strip() for text in texts):
            return str(_("No item may be empty."))
        return None

    def _meaning_fault(self, field: str) -> str | None:
        # Both of these need the models to be loaded.
        from django_aiui.chat.agents_file import declared_agents
        from django_aiui.providers.tools import ToolNameError, resolver

        try:
            if field == "tools":
                resolver.validate(self.tools)
            elif field == "name" and self.name != self.name.strip():
                return str(_("A name may not start or end with a space."))
            elif field == "name" and self.name in declared_agents():
                message = _("The settings or the agents file already have an agent named “%s”.")
                return message % self.name
            elif field == "provider" and self.provider not in (known := provider_settings()):
                message = _("There is no provider named “%(name)s”. There is: %(known)s.")
                return message % {"name": self.provider, "known": ", ".join(known)}
        except (ToolNameError, ImproperlyConfigured) as error:
            return str(error)
        return None

    def spec(self) -> AgentSpec:
        return AgentSpec(
            name=self.name,
            provider=self.provider,
            description=self.description,
            instructions=self.instructions,
            model=self.model,
            tools=tuple(self.tools),
            reflection=self.reflection,
            role=self.role,
            goal=self.goal,
            backstory=self.backstory,
            starters=tuple(self.starters),
            groups=tuple(group.name for group in self.groups.all()),
        )
