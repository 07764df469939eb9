"""`incident.newer-deploy`: plays a colleague who deploys while a rollback waits for its approval."""

from pydantic import BaseModel

from agentflow import Context, Move, Workflow, action, done, perform

from ..sandbox.outcomes import saying_if_nothing_happened
from . import samples


class Nothing(BaseModel):
    pass


@action
def deploy_sample_fix(*, idempotency_key: str) -> str:
    with saying_if_nothing_happened():
        return samples.deploy(samples.APP, "Try a fix", {"fix.txt": idempotency_key}, 0.3)


newer_deploy = Workflow(
    "incident.newer-deploy",
    state=Nothing,
    start="deploy",
    description="Deploys sample-shop again, so that an approval of its rollback goes stale.",
)


@newer_deploy.step(to=["deployed"])
def deploy(state: Nothing, ctx: Context) -> Move:
    return perform(deploy_sample_fix.call(), then="deployed")


@newer_deploy.step()
def deployed(state: Nothing, ctx: Context) -> Move:
    return done(f"Deployed {ctx.result}.")
