"""A login names its backend, and Django logs out those whose backend is no longer listed."""

from typing import Any

from django.contrib.auth import BACKEND_SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.db import migrations
from django.utils import timezone

REMOVED = "aiui_site.login.lookups.Backend"


def rename_backend(apps: Any, schema_editor: Any) -> None:
    sessions = apps.get_model("sessions", "Session").objects.using(schema_editor.connection.alias)
    store = SessionStore()
    for session in sessions.filter(expire_date__gt=timezone.now()):
        data = store.decode(session.session_data)
        if data.get(BACKEND_SESSION_KEY) == REMOVED:
            data[BACKEND_SESSION_KEY] = "django.contrib.auth.backends.ModelBackend"
            sessions.filter(pk=session.pk).update(session_data=store.encode(data))


class Migration(migrations.Migration):
    dependencies = [("aiui_site", "0001_initial"), ("sessions", "0001_initial")]
    operations = [migrations.RunPython(rename_backend, migrations.RunPython.noop)]
