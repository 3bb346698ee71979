"""Settings of a server that a test starts."""

import json
import os

from aiui_site.settings import *  # noqa: F403

_given = json.loads(os.environ["AIUI_TEST_SETTINGS"])
AIUI = {**globals().get("AIUI", {}), **_given.pop("AIUI")}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
globals().update(_given)
