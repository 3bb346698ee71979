"""A host's `asgi.py`: what `startproject` writes, the manual's two lines, and no tuning."""

from django.core.asgi import get_asgi_application

application = get_asgi_application()

from django_aiui.chat.routing import with_chat  # noqa: E402

application = with_chat(application)
