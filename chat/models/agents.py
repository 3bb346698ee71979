from django.db import models
from django.utils.translation import gettext_lazy as _

from django_aiui.providers import AgentSpec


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
