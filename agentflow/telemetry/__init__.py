"""Logs and traces. They hold ids and names from the code, and never users' data.

A process takes them up in these places:

- settings: `LOGGING = logs.configuration()`, this package in `INSTALLED_APPS`, and `requests.NameRoute` in `MIDDLEWARE`
- ASGI: `requests.Observed(application)`, outside all else
- a web process, worker, `advance-alone` or scheduler, once Django is set up: `tracing.start(role)`
- a web process, as its server shuts down: `tracing.stop()`, since uvicorn ends by a signal and skips `atexit`

`logs.configuration` and `tracing.start` raise `errors.WrongSetting`, which the caller turns into its own error.
"""
