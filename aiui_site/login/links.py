"""Links that log a user in once. Whoever can run commands on the site can make one."""

from django.conf import settings
from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.core import signing
from django.urls import reverse
from django.utils import timezone

VALID_MINUTES = 15


def login_link(user: User, local_url: str) -> str:
    """`local_url` is where the site listens; `AIUI_URL` takes its place."""
    last_login = user.last_login and user.last_login.isoformat()
    token = signing.dumps([str(user.pk), last_login], salt=__name__)
    return f"{settings.PUBLIC_URL or local_url}{reverse('login_link')}?token={token}"


def redeem(token: str) -> User | None:
    """The link's user, unless it has expired or they have logged in since it was made."""
    try:
        pk, last_login = signing.loads(token, salt=__name__, max_age=VALID_MINUTES * 60)
    except signing.BadSignature:
        return None
    user = get_user_model().objects.filter(pk=pk, is_active=True)
    # One statement, so that only one of two requests at the same moment gets in.
    unused = user.filter(last_login=last_login).update(last_login=timezone.now())
    return user.get() if unused else None


def first_admin() -> User | None:
    admins = get_user_model().objects.filter(is_superuser=True, is_active=True)
    return admins.order_by("date_joined").first()
