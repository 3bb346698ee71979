from django.conf import settings
from django.db import migrations, models

import django_aiui.chat.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("aiui_chat", "0002_agent_identity"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="agent",
            options={
                "base_manager_name": "objects",
                "ordering": ["name"],
                "verbose_name": "agent",
                "verbose_name_plural": "agents",
            },
        ),
        migrations.AlterModelOptions(
            name="agentgroup",
            options={
                "base_manager_name": "objects",
                "default_permissions": (),
                "verbose_name": "group",
            },
        ),
        migrations.AlterModelOptions(
            name="apitoken",
            options={
                "base_manager_name": "objects",
                "verbose_name": "API token",
                "verbose_name_plural": "API tokens",
            },
        ),
        migrations.AlterModelOptions(
            name="botmessage",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="element",
            options={
                "base_manager_name": "objects",
                "verbose_name": "element",
                "verbose_name_plural": "elements",
            },
        ),
        migrations.AlterModelOptions(
            name="message",
            options={
                "base_manager_name": "objects",
                "verbose_name": "message",
                "verbose_name_plural": "messages",
            },
        ),
        migrations.AlterModelOptions(
            name="meter",
            options={"base_manager_name": "objects", "default_permissions": ()},
        ),
        migrations.AlterModelOptions(
            name="run",
            options={
                "base_manager_name": "objects",
                "verbose_name": "run",
                "verbose_name_plural": "runs",
            },
        ),
        migrations.AlterModelOptions(
            name="session",
            options={
                "base_manager_name": "objects",
                "verbose_name": "session",
                "verbose_name_plural": "sessions",
            },
        ),
        migrations.AlterModelOptions(
            name="toolcall",
            options={
                "base_manager_name": "objects",
                "verbose_name": "tool call",
                "verbose_name_plural": "tool calls",
            },
        ),
        migrations.RemoveConstraint(
            model_name="session",
            name="aiui_session_key",
        ),
        migrations.RenameField(
            model_name="botmessage",
            old_name="letter",
            new_name="payload",
        ),
        migrations.RenameField(
            model_name="run",
            old_name="owner",
            new_name="worker",
        ),
        migrations.RemoveField(
            model_name="session",
            name="writer",
        ),
        migrations.AddField(
            model_name="apitoken",
            name="scope",
            field=models.CharField(
                blank=True, editable=False, max_length=200, verbose_name="scope"
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="page",
            field=django_aiui.chat.models.base.JSONText(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="needs_part_id",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="session",
            name="scope",
            field=models.CharField(
                blank=True, editable=False, max_length=200, verbose_name="scope"
            ),
        ),
        migrations.AlterField(
            model_name="apitoken",
            name="user",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django_aiui.chat.models.base.cascade_from_user,
                related_name="aiui_tokens",
                to=settings.AUTH_USER_MODEL,
                verbose_name="user",
            ),
        ),
        migrations.AlterField(
            model_name="session",
            name="user",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                null=True,
                on_delete=django_aiui.chat.models.base.cascade_from_user,
                related_name="aiui_sessions",
                to=settings.AUTH_USER_MODEL,
                verbose_name="user",
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.UniqueConstraint(
                fields=("account", "key", "scope"), name="aiui_session_key"
            ),
        ),
    ]
