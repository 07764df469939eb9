"""Django's settings. Whatever can differ between installations comes from the environment."""

import os
import re
import secrets
import warnings
from datetime import timedelta
from pathlib import Path

from agentflow.site.configuration import environment, sign_in_settings, variables, working_week

_package = Path(__file__).resolve().parent.parent
_home = environment.adopt_running()
_address = environment.public_address()
_database = environment.database()

# The prefix is part of every route, so a link is this address and then what `reverse` gives, in any process or thread.
AGENTFLOW_URL, AGENTFLOW_PREFIX = f"{_address.scheme}://{_address.netloc}", _address.path
AGENTFLOW_LEASE = timedelta(seconds=environment.lease_seconds())
AGENTFLOW_WORKING_WEEK = working_week.week()
AGENTFLOW_WORKING_ZONE = working_week.zone()
AGENTFLOW_HOLIDAYS = working_week.days_off()
AGENTFLOW_DEMO = variables.flag("AGENTFLOW_DEMO")
AGENTFLOW_TRUSTED_PROXIES = environment.trusted_proxies()
AGENTFLOW_REQUESTS_PER_MINUTE = environment.requests_per_minute()
AUDIT_MASTER_KEYS = environment.master_keys(_home)
AUDIT_WITNESS = Path(os.environ.get("AGENTFLOW_WITNESS") or _home.path / "witness").expanduser().absolute()
AUDIT_WITNESS_URL = environment.webhook_address("AGENTFLOW_WITNESS_URL")
AUDIT_RELEASE = os.environ.get("AGENTFLOW_RELEASE", "").strip()
REDIS_URL = environment.redis_url()
DATABASES = {"default": _database} if _database else {}

DEBUG = False
# Until `unlocking` puts the installation's own in its place, which is in the database.
SECRET_KEY = secrets.token_hex(32)
_host = f"[{_address.hostname}]" if ":" in (_address.hostname or "") else _address.hostname
ALLOWED_HOSTS = [_host, "localhost", "127.0.0.1", "[::1]"]
CSRF_TRUSTED_ORIGINS = [AGENTFLOW_URL]
CSRF_FAILURE_VIEW = "agentflow.site.views.stale_form"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = _address.scheme == "https"
CSRF_COOKIE_HTTPONLY = True
SECURE_SSL_HOST = _address.netloc
SECURE_REDIRECT_EXEMPT = [f"^{re.escape(f'{AGENTFLOW_PREFIX}/'[1:])}(healthz|readyz)$"]
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if SECURE_SSL_REDIRECT else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = True
# Joining browsers' HSTS lists is for a domain's owner to decide. Without HTTPS, `checks` says so once, in our words.
SILENCED_SYSTEM_CHECKS = [f"security.W{number:03}" for number in ([21] if SECURE_SSL_REDIRECT else [4, 8, 12, 16])]
# Cookies ignore ports, so two installations on one machine would otherwise sign each other out.
_place = AGENTFLOW_PREFIX.replace("/", "_")
SESSION_COOKIE_NAME = f"agentflow_session_{_address.port or _address.scheme}{_place}"
# Another Django site, at the root of the same host, would put its own over one of the usual name.
CSRF_COOKIE_NAME = f"csrftoken{_place}"
# A file of 20 MB is a third larger in base64.
DATA_UPLOAD_MAX_MEMORY_SIZE = 30 * 1024 * 1024

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.postgres",
    "django_htmx",
    "ninja",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.mfa",
    "audit",
    "approvals",
    "approvals.rules",
    "agentflow.accounts",
    "agentflow.signin",
    "agentflow.memory",
    "agentflow.engine",
    "agentflow.outside",
    "agentflow.live",
    "agentflow.telemetry",
    "agentflow.privacy",
    "agentflow.figures",
    "agentflow.schedules",
    "agentflow.attention",
    "agentflow.evidence",
    "agentflow.interfaces.rest",
    "agentflow.interfaces.webhooks",
    "agentflow.interfaces.callbacks",
    "agentflow.interfaces.a2a",
    "approvals.notifications",
]
MIDDLEWARE = [
    "agentflow.telemetry.requests.NameRoute",
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "agentflow.site.web.middleware.guard_pages",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "agentflow.site.web.middleware.name_the_caller",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "agentflow.site.web.middleware.use_readers_zone",
    "agentflow.site.presentation.masking.ScreenPages",
    "agentflow.privacy.middleware.SayErased",
]
ROOT_URLCONF = "agentflow.site.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

SESSION_ENGINE = "agentflow.signin.session_store"
AUTH_USER_MODEL = "accounts.Account"
AUTHENTICATION_BACKENDS = ["agentflow.accounts.backend.RolesBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
AGENTFLOW_OIDC = sign_in_settings.provider()
AGENTFLOW_REQUIRE_TWO_STEP = sign_in_settings.requires_two_step()
SOCIALACCOUNT_REQUESTS_TIMEOUT = 10
MFA_ADAPTER = "agentflow.signin.two_step.Adapter"
MFA_TOTP_ISSUER = f"agentflow {_address.hostname}".replace(":", " ")
# The code before and the code after count too, for slow fingers and phones whose clock is off.
MFA_TOTP_TOLERANCE = 1
MFA_RECOVERY_CODE_DIGITS = 12
MESSAGE_STORAGE = "django.contrib.messages.storage.cookie.CookieStorage"

TEMPLATES = [
    {
        "BACKEND": "agentflow.site.presentation.rendering.RevealingTemplates",
        "NAME": "django",
        # The wheel has them inside the package, and a checkout beside it.
        "DIRS": [_package / "templates" if (_package / "templates").is_dir() else _package.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["agentflow.site.presentation.tags", "django.templatetags.static"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
STATIC_URL = f"{AGENTFLOW_PREFIX}/static/"
STATICFILES_DIRS = [_package / "site" / "static"]
WHITENOISE_USE_FINDERS = True
# WhiteNoise reads its small files in one go, which Django remarks on under ASGI.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

USE_I18N = False
TIME_ZONE = "UTC"

LOGGING = environment.logging_configuration()
