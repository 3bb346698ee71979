from django.urls import path

from django_aiui.chat.transfer.views import ExportView

urlpatterns = [path("sessions/<str:session_id>/export", ExportView.as_view(), name="export")]
