"""A sample application, with real commits. The second breaks it, and the third hides that behind a newer deploy."""

from ..sandbox import client as sandbox

APP = "sample-shop"
_PRICING = """\
def total(basket):
    net = sum(item["price"] * item["count"] for item in basket["items"])
    return {}
"""
_LOG = """\
09:14:02 INFO  POST /checkout 200
09:14:05 ERROR POST /checkout 500
Traceback (most recent call last):
  File "/srv/{app}/checkout.py", line 2, in check_out
  File "/srv/{app}/pricing.py", line 3, in total
KeyError: 'coupon'
"""
_CHECKOUT = "def check_out(basket):\n    return charge(total(basket))\n"


def deploy(app: str, message: str, files: dict[str, str], error_rate: float, *, migrates_data: bool = False) -> str:
    """Commit, and deploy that commit. Gives its id."""
    commit: str = sandbox.call("/code/commits", {"app": app, "message": message, "files": files})
    release = {"app": app, "commit": commit, "error_rate": error_rate, "migrates_data": migrates_data}
    sandbox.call("/deployments", release)
    return commit


def stage(app: str = APP) -> None:
    """Unless the application exists."""
    if sandbox.call(f"/deployments?app={app}"):
        return
    deploy(app, "Add the checkout", {"checkout.py": _CHECKOUT, "pricing.py": _PRICING.format("net")}, 0.001)
    deploy(app, "Take coupons off the total", {"pricing.py": _PRICING.format('net - basket["coupon"]')}, 0.31)
    deploy(app, "Reword the footer", {"footer.html": "<footer>Sample shop</footer>\n"}, 0.32)
    sandbox.call("/code/logs", {"app": app, "text": _LOG.format(app=app)})
