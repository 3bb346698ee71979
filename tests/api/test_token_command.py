import pytest
from django.core.management import CommandError, call_command

from django_aiui.chat.models import ApiToken


def test_revoking_a_mistyped_name_fails_and_lists_the_real_ones(user):
    ApiToken.issue(user, "laptop")
    with pytest.raises(CommandError, match=r'no token named "laptp".*"laptop"'):
        call_command("aiui_token", user.username, "--revoke", name="laptp")
    assert ApiToken.objects.exists()


def test_a_name_that_is_too_long_is_refused(user):
    with pytest.raises(CommandError, match="at most 100"):
        call_command("aiui_token", user.username, name="x" * 101)
