"""The routes of signing in. None of django-allauth's is mounted: it has sign-up and more that must not be open."""

from django.urls import path

from agentflow.signin import link_pages, sign_on_pages, two_step_pages, views

urlpatterns = [
    path("sign-in/", views.sign_in, name="sign-in"),
    path("sign-in/code/", views.code, name="sign-in-code"),
    path("sign-in/set-up/", two_step_pages.set_up_to_sign_in, name="sign-in-set-up"),
    path("sign-in/again/", views.sign_in_again, name="sign-in-again"),
    path("sign-in/oidc/", sign_on_pages.depart, name="sign-on"),
    path("sign-in/oidc/callback/", sign_on_pages.come_back, name="sign-on-return"),
    path("sign-out/", views.sign_out, name="sign-out"),
    path("password/", views.change_password, name="password"),
    path("welcome/", link_pages.welcome, name="welcome"),
    path("forgot/", link_pages.forgotten, name="forgotten"),
    path("two-step/", two_step_pages.overview, name="two-step"),
    path("two-step/set-up/", two_step_pages.set_up, name="set-up-two-step"),
    path("two-step/codes", two_step_pages.new_codes, name="new-recovery-codes"),
    path("two-step/off", two_step_pages.turn_off, name="turn-off-two-step"),
    path("people/<int:account_id>/two-step/", two_step_pages.reset, name="reset-two-step"),
]
