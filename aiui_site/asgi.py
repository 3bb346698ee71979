import gc
import os

from django.core.asgi import get_asgi_application
from django.urls import get_resolver

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "aiui_site.settings")
django_application = get_asgi_application()

from django_aiui.chat.routing import with_chat  # noqa: E402

application = with_chat(django_application)

# A full collection pauses every live reply. What is loaded by now, the views included, stays for
# good, so the collector need not walk it again.
get_resolver().url_patterns  # noqa: B018
gc.freeze()
