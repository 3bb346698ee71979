import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import django_aiui.chat.models.base


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Meter",
            fields=[
                ("account", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("minute", models.PositiveIntegerField(default=0)),
                ("messages", models.PositiveIntegerField(default=0)),
                ("day", models.PositiveIntegerField(default=0)),
                ("tokens", models.PositiveBigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Agent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True, verbose_name="name")),
                (
                    "description",
                    models.CharField(blank=True, max_length=300, verbose_name="description"),
                ),
                (
                    "provider",
                    models.CharField(default="default", max_length=100, verbose_name="provider"),
                ),
                ("instructions", models.TextField(blank=True, verbose_name="instructions")),
                ("model", models.CharField(blank=True, max_length=200, verbose_name="model")),
                ("tools", models.JSONField(blank=True, default=list, verbose_name="tools")),
                (
                    "reflection",
                    models.BooleanField(
                        default=False, verbose_name="critique and revise each answer"
                    ),
                ),
                ("role", models.TextField(blank=True, verbose_name="role")),
                ("goal", models.TextField(blank=True, verbose_name="goal")),
                ("backstory", models.TextField(blank=True, verbose_name="backstory")),
                (
                    "starters",
                    models.JSONField(blank=True, default=list, verbose_name="starter prompts"),
                ),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Only their members may use this agent. With none, everyone may.",
                        related_name="aiui_agents",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
            ],
            options={
                "verbose_name": "agent",
                "verbose_name_plural": "agents",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=100, verbose_name="name")),
                (
                    "prefix",
                    models.CharField(editable=False, max_length=12, verbose_name="starts with"),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="aiui_tokens",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="user",
                    ),
                ),
            ],
            options={
                "verbose_name": "API token",
                "verbose_name_plural": "API tokens",
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("account", models.CharField(max_length=200, verbose_name="account")),
                ("key", models.CharField(max_length=64, verbose_name="session id")),
                ("title", models.CharField(blank=True, max_length=200, verbose_name="title")),
                (
                    "agent_name",
                    models.CharField(blank=True, max_length=100, verbose_name="last agent"),
                ),
                ("message_count", models.PositiveIntegerField(default=0, verbose_name="messages")),
                ("head", models.UUIDField(editable=False, null=True)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
                (
                    "updated_at",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, verbose_name="updated"
                    ),
                ),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                ("seq", models.PositiveIntegerField(default=0, editable=False)),
                ("writer", models.CharField(blank=True, editable=False, max_length=32)),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django_aiui.chat.models.base.cascade_from_user,
                        related_name="aiui_sessions",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="user",
                    ),
                ),
            ],
            options={
                "verbose_name": "session",
                "verbose_name_plural": "sessions",
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("depth", models.PositiveIntegerField()),
                ("active", models.BooleanField(default=True, verbose_name="on the shown branch")),
                (
                    "role",
                    models.CharField(
                        choices=[("user", "User"), ("assistant", "Assistant")],
                        max_length=9,
                        verbose_name="role",
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("completed", "Completed"),
                            ("cancelled", "Stopped"),
                            ("failed", "Failed"),
                            ("interrupted", "Interrupted"),
                        ],
                        default="completed",
                        max_length=11,
                        verbose_name="status",
                    ),
                ),
                ("content", models.TextField(blank=True, verbose_name="content")),
                ("parts", django_aiui.chat.models.base.JSONText(blank=True, default=list)),
                ("attachments", django_aiui.chat.models.base.JSONText(blank=True, default=list)),
                ("agent_name", models.CharField(blank=True, max_length=100, verbose_name="agent")),
                ("error", models.TextField(blank=True, verbose_name="error")),
                ("seq", models.PositiveIntegerField(default=0, editable=False)),
                ("client_id", models.CharField(blank=True, editable=False, max_length=128)),
                (
                    "rating",
                    models.CharField(
                        blank=True,
                        choices=[("up", "Helpful"), ("down", "Not helpful")],
                        max_length=4,
                        verbose_name="rating",
                    ),
                ),
                ("comment", models.TextField(blank=True, verbose_name="comment")),
                ("platform", models.CharField(blank=True, max_length=30, verbose_name="platform")),
                ("sender", models.CharField(blank=True, max_length=200, verbose_name="sender")),
                (
                    "created_at",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, verbose_name="created"
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="aiui_chat.message",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="aiui_chat.session",
                    ),
                ),
            ],
            options={
                "verbose_name": "message",
                "verbose_name_plural": "messages",
            },
        ),
        migrations.CreateModel(
            name="BotMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("bot", models.CharField(max_length=100)),
                ("key", models.CharField(max_length=64)),
                (
                    "received_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("letter", django_aiui.chat.models.base.JSONText(null=True)),
                ("done", models.BooleanField(default=False)),
                ("worker", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(null=True)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="bot_messages",
                        to="aiui_chat.session",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ToolCall",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("step_number", models.PositiveIntegerField(verbose_name="step")),
                ("tool_call_id", models.TextField(verbose_name="call id")),
                ("name", models.CharField(db_index=True, max_length=200, verbose_name="tool")),
                (
                    "args",
                    django_aiui.chat.models.base.JSONText(
                        blank=True, default=dict, verbose_name="arguments"
                    ),
                ),
                ("icon", models.TextField(blank=True)),
                ("description", models.TextField(blank=True, verbose_name="description")),
                ("status", models.CharField(db_index=True, max_length=9, verbose_name="status")),
                (
                    "result",
                    django_aiui.chat.models.base.JSONText(
                        blank=True, null=True, verbose_name="result"
                    ),
                ),
                ("formatted_result", models.TextField(blank=True, verbose_name="summary")),
                ("full_url", models.TextField(blank=True)),
                ("element_ids", django_aiui.chat.models.base.JSONText(blank=True, default=list)),
                (
                    "duration_ms",
                    models.PositiveIntegerField(blank=True, null=True, verbose_name="milliseconds"),
                ),
                ("error_detail", models.TextField(blank=True, verbose_name="error detail")),
                (
                    "message",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tool_calls",
                        to="aiui_chat.message",
                    ),
                ),
            ],
            options={
                "verbose_name": "tool call",
                "verbose_name_plural": "tool calls",
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "message",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="run",
                        serialize=False,
                        to="aiui_chat.message",
                    ),
                ),
                ("account", models.CharField(max_length=200, verbose_name="account")),
                ("agent_name", models.CharField(max_length=100, verbose_name="agent")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("completed", "Completed"),
                            ("cancelled", "Stopped"),
                            ("failed", "Failed"),
                            ("interrupted", "Interrupted"),
                        ],
                        default="running",
                        max_length=11,
                        verbose_name="status",
                    ),
                ),
                (
                    "started_at",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, verbose_name="started"
                    ),
                ),
                ("ended_at", models.DateTimeField(blank=True, null=True, verbose_name="ended")),
                (
                    "first_token_ms",
                    models.PositiveIntegerField(
                        blank=True, null=True, verbose_name="first token, ms"
                    ),
                ),
                (
                    "duration_ms",
                    models.PositiveIntegerField(blank=True, null=True, verbose_name="duration, ms"),
                ),
                ("error_detail", models.TextField(blank=True, verbose_name="error detail")),
                ("model", models.CharField(blank=True, max_length=200, verbose_name="model")),
                (
                    "input_tokens",
                    models.PositiveBigIntegerField(
                        blank=True, null=True, verbose_name="input tokens"
                    ),
                ),
                (
                    "output_tokens",
                    models.PositiveBigIntegerField(
                        blank=True, null=True, verbose_name="output tokens"
                    ),
                ),
                (
                    "cost",
                    models.DecimalField(
                        blank=True,
                        decimal_places=8,
                        max_digits=14,
                        null=True,
                        verbose_name="cost, USD",
                    ),
                ),
                ("owner", models.CharField(editable=False, max_length=32)),
                ("lease_until", models.DateTimeField(editable=False)),
                ("stop_requested", models.BooleanField(default=False, editable=False)),
                ("question", models.PositiveIntegerField(editable=False, null=True)),
                ("answer", models.JSONField(editable=False, null=True)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runs",
                        to="aiui_chat.session",
                    ),
                ),
            ],
            options={
                "verbose_name": "run",
                "verbose_name_plural": "runs",
            },
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[],
            options={
                "verbose_name": "usage",
                "verbose_name_plural": "usage",
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("aiui_chat.run",),
        ),
        migrations.CreateModel(
            name="Element",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("part_id", models.PositiveIntegerField()),
                ("type", models.CharField(max_length=5, verbose_name="type")),
                ("data", django_aiui.chat.models.base.JSONText(verbose_name="properties")),
                (
                    "message",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="elements",
                        to="aiui_chat.message",
                    ),
                ),
            ],
            options={
                "verbose_name": "element",
                "verbose_name_plural": "elements",
                "constraints": [
                    models.UniqueConstraint(fields=("message", "part_id"), name="aiui_element_part")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["account", "-updated_at"], name="aiui_session_sidebar"),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.UniqueConstraint(fields=("account", "key"), name="aiui_session_key"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(fields=["session", "depth"], name="aiui_message_order"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("rating", ""), _negated=True),
                fields=["rating", "-created_at"],
                name="aiui_rated",
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                condition=models.Q(("active", True)),
                fields=("session", "depth"),
                name="aiui_one_branch",
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                condition=models.Q(("client_id", ""), _negated=True),
                fields=("session", "client_id", "role"),
                name="aiui_sent_once",
            ),
        ),
        migrations.AddIndex(
            model_name="botmessage",
            index=models.Index(
                condition=models.Q(("done", False)), fields=["id"], name="aiui_bot_waiting"
            ),
        ),
        migrations.AddConstraint(
            model_name="botmessage",
            constraint=models.UniqueConstraint(
                fields=("session", "key"), name="aiui_bot_message_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="botmessage",
            constraint=models.UniqueConstraint(
                condition=models.Q(("worker", ""), _negated=True),
                fields=("session",),
                name="aiui_bot_one_worker",
            ),
        ),
        migrations.AddConstraint(
            model_name="toolcall",
            constraint=models.UniqueConstraint(
                fields=("message", "step_number"), name="aiui_tool_step"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["status", "-started_at"], name="aiui_runs_by_status"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["agent_name", "-started_at"], name="aiui_runs_by_agent"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("ended_at", None)), fields=["account"], name="aiui_live_runs"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)),
                fields=("session",),
                name="aiui_one_live_run",
            ),
        ),
    ]
