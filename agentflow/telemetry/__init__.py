"""Logs and traces. They hold ids and names from the code, and never users' data.

A process takes them up in these places:

- settings: `LOGGING = logs.configuration()`, this package in `INSTALLED_APPS`, and `requests.NameRoute` in `MIDDLEWARE`
- ASGI: `requests.Observed(application)`, outside all else
- a web process, worker, `advance-alone` or scheduler, once Django is set up: `tracing.start(role)`

`logs.configuration` and `tracing.start` raise `errors.WrongSetting`, which the caller turns into its own error.
"""
