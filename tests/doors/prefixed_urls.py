from django.urls import include, path

urlpatterns = [path("portal/help/", include("django_aiui.chat.urls"))]
