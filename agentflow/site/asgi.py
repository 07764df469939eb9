"""The web application: Django, inside the layers that limit requests and hold waiting ones."""

from typing import cast

from agentflow.interfaces.webhooks import verifying
from agentflow.live.holding import Application, Holding
from agentflow.site import bootstrap
from agentflow.site.web.gate import Gate
from agentflow.site.web.handling import Handler
from agentflow.site.web.protocols import Protocols
from agentflow.telemetry.requests import Observed

bootstrap.connect()
bootstrap.load_workflows()
verifying.report_unusable_secrets()
holding = Holding(cast(Application, Handler()))
application = Observed(Gate(Protocols(holding)))
