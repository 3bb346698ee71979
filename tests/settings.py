"""The ready-made site's settings, on data of this test process's own."""

import atexit
import os
import shutil
import tempfile

_data = os.environ["AIUI_DATA_DIR"] = tempfile.mkdtemp(prefix="aiui-tests-")
atexit.register(shutil.rmtree, _data, ignore_errors=True)

from aiui_site.settings import *  # noqa: E402, F403
from aiui_site.settings import DATABASES  # noqa: E402

if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, since the engine's threads each have a connection.
    DATABASES["default"]["TEST"] = {"NAME": os.path.join(_data, "test.sqlite3")}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
