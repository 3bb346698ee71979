from django.urls import path, re_path

from django_aiui.chat.page import login, views

urlpatterns = [
    path("", views.page, name="page"),
    re_path(r"^c/(?P<session_id>[A-Za-z0-9_-]{1,64})\Z", views.page, name="session_page"),
    path("page/sessions", views.session_list, name="session_list"),
    path("page/login", login.status, name="login_status"),
    path("page/embedded", views.embedded, name="embedded"),
]
