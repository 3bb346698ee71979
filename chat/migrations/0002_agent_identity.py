import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("aiui_chat", "0001_initial")]

    operations = [
        # The table is there already: Django made it for `Agent.groups`.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="AgentGroup",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True,
                                primary_key=True,
                                serialize=False,
                                verbose_name="ID",
                            ),
                        ),
                        (
                            "agent",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="group_links",
                                to="aiui_chat.agent",
                            ),
                        ),
                        (
                            "group",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE, to="auth.group"
                            ),
                        ),
                    ],
                    options={
                        "verbose_name": "group",
                        "db_table": "aiui_chat_agent_groups",
                        "default_permissions": (),
                        "unique_together": {("agent", "group")},
                    },
                ),
                migrations.AlterField(
                    model_name="agent",
                    name="groups",
                    field=models.ManyToManyField(
                        blank=True,
                        help_text="Only their members may use this agent. With none, everyone may.",
                        related_name="aiui_agents",
                        through="aiui_chat.AgentGroup",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
            ]
        ),
        migrations.AlterField(
            model_name="agentgroup",
            name="group",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="auth.group",
            ),
        ),
        migrations.AddField(
            model_name="agent",
            name="former_names",
            field=models.JSONField(default=list, editable=False),
        ),
    ]
