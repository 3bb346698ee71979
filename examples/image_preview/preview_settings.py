from aiui_site.settings import *  # noqa: F403
from aiui_site.settings import AIUI

AIUI["PROVIDERS"] = {"default": {"BACKEND": "studio.Studio"}}
