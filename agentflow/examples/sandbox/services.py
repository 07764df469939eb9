"""All the outside systems that the sandbox plays."""

from pathlib import Path

from .bank import Bank
from .code import Code
from .compliance import Compliance
from .deployments import Deployments
from .directory import Directory
from .drafts import Drafts
from .notices import Notices
from .purchasing import Purchasing
from .register import Register
from .service import Routes


class Services:
    def __init__(self, folder: Path, *, honours_keys: bool) -> None:
        self.bank = Bank(folder, honours_keys=honours_keys)
        self.notices = Notices(folder)
        self.register = Register(folder)
        self.purchasing = Purchasing(folder)
        self.compliance = Compliance(folder)
        self.directory = Directory(folder)
        self.drafts = Drafts(folder)
        self.code = Code(folder)
        self.hosting = Deployments(folder)
        self.routes: Routes = {route: serve for each in vars(self).values() for route, serve in each.routes.items()}
