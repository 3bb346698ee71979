import os

from django.core.asgi import get_asgi_application

from aiui_site.tuning import tune_process

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "aiui_site.settings")
django_application = get_asgi_application()

from django_aiui.chat.routing import with_chat  # noqa: E402
from django_aiui.chat.server.daphne import limit_request_bodies  # noqa: E402

application = with_chat(django_application)
limit_request_bodies()
tune_process()
