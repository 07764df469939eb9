"""Signing in and out, and changing one's password."""

from typing import Any

from django.contrib.auth import views
from django.contrib.messages.views import SuccessMessageMixin
from django.http import HttpResponse
from django.urls import path, reverse_lazy

from agentflow.accounts import changes


class ChangePassword(SuccessMessageMixin, views.PasswordChangeView):  # type: ignore[type-arg]
    template_name = "accounts/password.html"
    success_url = reverse_lazy("home")
    success_message = "Your password is changed."

    def form_valid(self, form: Any) -> HttpResponse:
        with changes.by(self.request.user.get_username(), "on a page"):
            return super().form_valid(form)


urlpatterns = [
    path("sign-in/", views.LoginView.as_view(template_name="accounts/sign_in.html"), name="sign-in"),
    path("sign-out/", views.LogoutView.as_view(), name="sign-out"),
    path("password/", ChangePassword.as_view(), name="password"),
]
