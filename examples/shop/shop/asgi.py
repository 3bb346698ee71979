import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
application = get_asgi_application()

from django_aiui.chat.routing import with_chat  # noqa: E402

application = with_chat(application)
