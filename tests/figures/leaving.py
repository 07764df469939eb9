"""A workflow whose one step asks its worker to stop."""

import os
import signal

from pydantic import BaseModel

from agentflow import Workflow, done
from agentflow.figures import gathering

# So that only the end of the process hands timings in.
gathering._PAUSE_SECONDS = 3600


class Nothing(BaseModel):
    pass


leaving = Workflow("leaving", state=Nothing, start="leave")


@leaving.step()
def leave(state, ctx):
    os.kill(os.getpid(), signal.SIGTERM)
    return done()
