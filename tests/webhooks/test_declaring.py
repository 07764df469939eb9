import sys

import pytest

from agentflow import DefinitionError, Webhook
from agentflow.workflow import loading, webhooks
from tests.webhooks.sending import define_order

HEAD = """from agentflow import Webhook
from tests.webhooks.sending import Payment, define_order
order = define_order()
Webhook("first", order, secret_env="S", starts="placed")
async def later(event, headers): ...
"""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("'a/b', order, secret_env='S', starts='x'", "name must be"),
        ("'a', 'order', secret_env='S', starts='x'", "the workflow itself"),
        ("'a', order, starts='x'", "secret_env"),
        ("'a', order, secret_env=None, starts='x'", "name of an environment variable"),
        ("'a', order, secret_env='whsec_Confidential', starts='x'", "name of an environment variable"),
        ("'a', order, secret_env='S'", "would ignore every event"),
        ("'a', order, secret_env='S', starts=[1]", "must list types"),
        ("'a', order, secret_env='S', starts='x', key=len", "a field of the event's data"),
        ("'a', order, secret_env='S', signals='payed'", "'payed', which 'order' does not declare"),
        ("'a', define_order('b', state=Payment), secret_env='S', starts='paid', signals='paid'", "'amount' needs a"),
        ("'a', order, secret_env='S', starts='x', mapping=max", "takes the place of"),
        ("'a', order, secret_env='S', mapping=lambda event: None", r"function of \(event, headers\)"),
        ("'a', order, secret_env='S', mapping=later", "plain function"),
        ("'a', order, secret_env='S', starts='x', verify=False", r"function of \(body, headers, secret\)"),
        ("'first', order, secret_env='S', starts='x'", r"already declared at .*py:4"),
        ("'first', define_order('b'), secret_env='S', starts='x'", r"already declared at .*py:4"),
    ],
)
def test_a_mistake_is_reported_at_its_file_and_line(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my-hooks.py").write_text(f"{HEAD}Webhook({arguments})\n")
    with pytest.raises(DefinitionError, match=rf"my-hooks\.py:6: .*{cause}") as raised:
        loading.load(["my-hooks.py"], tmp_path)
    assert "Confidential" not in str(raised.value)


def test_of_two_versions_that_declare_a_webhook_the_newer_answers():
    newer = Webhook("shop", define_order(version=2), secret_env="S", starts="placed")
    Webhook("shop", define_order(), secret_env="S", starts="placed")
    assert webhooks.loaded()["shop"] is newer
