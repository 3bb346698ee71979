from importlib.metadata import version


def test_the_version_is_our_own(project):
    assert project.run("--version").startswith(f"django-aiui {version('django-aiui')} on Django")


def test_a_link_asked_for_in_the_wrong_folder_says_so(project):
    assert project.run("login_link", status=1).startswith("CommandError: No site has been set up")


def test_a_migration_that_fails_is_shown_and_nothing_is_served(project):
    clash = "connection.cursor().execute('CREATE TABLE auth_user (id int)')"
    project.run("shell", "--no-imports", "-c", f"from django.db import connection; {clash}")
    output = project.run("serve", "--port", 0, status=1)
    assert 'table "auth_user" already exists' in output
    assert output.endswith("could not be set up, for the reason above.\n")
