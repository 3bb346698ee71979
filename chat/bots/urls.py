from django.urls import path

from django_aiui.chat.bots.webhook import webhook

urlpatterns = [path("bots/<slug:name>", webhook, name="bot")]
