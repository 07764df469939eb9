"""Every route. All need a signed-in account, except those that say otherwise with `login_not_required`."""

from django.conf import settings
from django.urls import URLPattern, URLResolver, include, path

from agentflow.interfaces.callbacks import views as callbacks
from agentflow.interfaces.webhooks import views as webhooks
from agentflow.live import views as live
from agentflow.site import views

_routes: list[URLPattern | URLResolver] = [
    path("", views.home, name="home"),
    path("healthz", views.healthz),
    path("readyz", views.readyz),
    path("live/<str:signed_topic>", live.events, name="live"),
    path("api/v1/", include("agentflow.interfaces.rest.urls")),
    path("webhooks/<str:name>", webhooks.receive, name="webhook"),
    path("callbacks/", callbacks.page, name="callbacks"),
    path("demo/", include("agentflow.site.demo")),
    path("", include("agentflow.signin.urls")),
    path("", include("agentflow.accounts.pages.urls")),
    path("", include("agentflow.console.urls")),
    path("", include("agentflow.console.overview.urls")),
    path("", include("agentflow.console.trends.urls")),
    path("", include("agentflow.console.switches.urls")),
    path("", include("agentflow.schedules.urls")),
    path("", include("agentflow.interfaces.metrics.urls")),
    path("", include("agentflow.evidence.urls")),
    path("", include("agentflow.memory.urls")),
    path("", include("agentflow.privacy.urls")),
    path("", include("approvals.urls")),
    path("", include("approvals.rules.urls")),
    path("", include("audit.urls")),
    path("", include("approvals.notifications.urls")),
]
# Not Django's script prefix, which each thread has for itself: links are also made on workers' and schedulers' threads.
urlpatterns = [path(f"{settings.AGENTFLOW_PREFIX}/"[1:], include(_routes))]

handler400 = views.bad_request
handler403 = views.forbidden
handler404 = views.not_found
handler500 = views.server_error
