"""The site's own lookups of sessions and users give what Django's would."""

from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.utils import timezone

ENDINGS = {
    "expired": lambda user: Session.objects.update(expire_date=timezone.now() - timedelta(0, 1)),
    "session deleted": lambda user: Session.objects.all().delete(),
    "session damaged": lambda user: Session.objects.update(session_data="damaged"),
    "inactive": lambda user: type(user).objects.update(is_active=False),
    "new password": lambda user: type(user).objects.update(password="another"),
    "user deleted": lambda user: user.delete(),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_login_holds_until_it_ends(client, admin_user, ending):
    client.force_login(admin_user)
    found = client.get("/sessions").wsgi_request.user
    assert (found, found.date_joined) == (admin_user, admin_user.date_joined)
    ENDINGS[ending](admin_user)
    assert client.get("/sessions").status_code == 401


def test_a_cookie_stays_text(client, admin_user):
    client.force_login(admin_user)
    client.cookies["sessionid"] = "x' OR '1'='1"
    assert client.get("/sessions").status_code == 401
