"""The accounts that tests use. Each is made when it is first named."""

from agentflow.accounts import people

PASSWORD = "a sample password"
_CAST = {
    "reviewer": (["reviewer"], ["finance"]),
    "second_reviewer": (["reviewer"], ["finance"]),
    "outsider": (["reviewer"], ["legal"]),
    "operator": (["operator"], []),
    "reviewing_operator": (["operator", "reviewer"], ["finance"]),
    "auditor": (["auditor"], []),
    "admin": (["admin"], ["finance"]),
    "agent": (["agent"], []),
    "second_agent": (["agent"], []),
}


class Cast:
    def __getattr__(self, name):
        if name not in _CAST:
            raise AttributeError(name)
        account = people.add("sample-" + name.replace("_", "-"), *_CAST[name], password=PASSWORD)
        setattr(self, name, account)
        return account
