from django.http import HttpResponse
from django.urls import include, path

from django_aiui import run_agent


def summary(request):
    return HttpResponse(run_agent(request.GET["q"], user=request.user, session_id="s").content)


urlpatterns = [path("summary", summary), path("portal/help/", include("django_aiui.chat.urls"))]
