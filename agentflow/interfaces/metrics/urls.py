"""Its routes."""

from django.urls import path

from agentflow.interfaces.metrics import views

urlpatterns = [path("metrics", views.metrics, name="metrics")]
