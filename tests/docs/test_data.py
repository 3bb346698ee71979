import json
import shutil
from datetime import timedelta
from zipfile import ZipFile

from django.utils import timezone

from django_aiui.chat.models import Session
from tests.docs.examples import example
from tests.transfer.chats import PRAISONAIUI, export, import_document


def test_a_chat_is_downloaded_and_imported_for_someone_else(shell, site, user):
    owner = site.client(token=True)
    owner.say("1 + 1", "my-session")
    owner.patch("sessions/my-session", json={"title": "Sales"})
    (shell.folder / "old-chats").mkdir()
    shutil.copy(PRAISONAIUI / "socket.json", shell.folder / "old-chats")

    download = example("docs/data.md", "curl", {"https://chat.example.com": site.url})
    shell.run(download, TOKEN=owner.secret)
    shell.run(example("docs/data.md", "aiui_import", {"USER": user.username}))

    assert site.client(user).history("my-session")[0]["content"] == "1 + 1"
    assert Session.objects.filter(user=user).count() == 2


def test_praisonaiuis_folder_is_imported(shell, user):
    shutil.copytree(PRAISONAIUI, shell.folder / ".praisonaiui/sessions")
    lines = example("docs/from-praisonaiui.md", "aiui_import", {"USER": user.username})
    shell.run(lines, HOME=str(shell.folder))
    assert Session.objects.filter(user=user).count() == len(list(PRAISONAIUI.glob("*.json")))


def test_the_json_format_is_what_is_imported_and_exported(alice, tmp_path):
    document = json.loads(example("docs/data.md", "django-aiui-session"))
    import_document(alice.user, document, tmp_path)
    assert export(alice, "json", "my-session").json() == document


def test_old_chats_are_pruned_and_the_rest_handed_over_and_erased(shell, alice):
    for session_id, days in {"old": 91, "recent": 89}.items():
        alice.say("1 + 1", session_id)
        then = timezone.now() - timedelta(days=days)
        Session.objects.filter(key=session_id).update(updated_at=then)
    name = {"USER": alice.user.username}

    shell.run(example("docs/data.md", "aiui_prune"))
    assert Session.objects.get().key == "recent"

    shell.run(example("docs/data.md", "aiui_export_user", name))
    with ZipFile(shell.folder / "data.zip") as archive:
        assert {"account.json", "runs.jsonl"} < set(archive.namelist())

    shell.run(example("docs/data.md", "aiui_erase_user", name), typed="yes\n")
    assert not Session.objects.exists()
