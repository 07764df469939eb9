import threading

import pytest

from agentflow.cli.commands import auditing
from agentflow.site.configuration import environment
from agentflow.site.errors import SetupError
from audit import verdicts
from audit.seals import checkpoints, tree, witnessing
from audit.seals.notary import Notary
from audit.seals.tree import Tree
from tests.audit.happenings import happen
from tests.support.receiver import Receiver


@pytest.fixture
def notary(database):
    return Notary(threading.Event())


def test_the_webhook_gets_each_new_checkpoint_until_it_has_taken_it(notary, settings, caplog):
    with Receiver() as receiver:
        settings.AUDIT_WITNESS_URL = f"{receiver.url}/secret-path"
        receiver.script = [(500, {})] * 2
        happen(2)
        notary.seal()
        notary.post()
        notary.post()
        assert "The server answered 500" in verdicts.sealing().troubles[0]
        notary.post()
        notary.post()
    assert [checkpoints.read(each.body.decode(), tree.key()).size for each in receiver.requests] == [2, 2, 2]
    assert verdicts.sealing().troubles == []
    assert len(caplog.records) == 1 and "secret-path" not in caplog.text


def test_sealing_goes_on_while_the_witness_cannot_be_written_and_it_catches_up(notary, settings, tmp_path):
    settings.AUDIT_WITNESS = tmp_path / "witness"
    settings.AUDIT_WITNESS.mkdir()
    (blocked := settings.AUDIT_WITNESS / "seals").touch()
    for _ in range(2):
        happen()
        notary.seal()
    assert Tree.latest().size == 2 and "cannot be used" in verdicts.sealing().troubles[0]
    blocked.unlink()
    notary.seal()
    assert (witnessing.latest().size, verdicts.sealing().troubles) == (2, [])


@pytest.mark.parametrize("address", ["witness.example.com", "ftp://x", "https://a:b@x/", "https://x:y/", "https://x/é"])
def test_an_address_that_could_not_be_posted_to_stops_start_up(monkeypatch, address):
    monkeypatch.setenv("AGENTFLOW_WITNESS_URL", address)
    with pytest.raises(SetupError, match="AGENTFLOW_WITNESS_URL must be"):
        environment.webhook_address("AGENTFLOW_WITNESS_URL")


def test_an_address_that_is_not_ascii_is_posted_to(notary, settings):
    with Receiver() as receiver:
        settings.AUDIT_WITNESS_URL = f"{receiver.url}/pr%20üfung?für=a"
        happen(1)
        notary.seal()
        notary.post()
    assert [each.path for each in receiver.requests] == ["/pr%20%C3%BCfung?f%C3%BCr=a"]


def test_a_checkpoint_with_sixteen_large_cosignatures_is_read(notary, tmp_path):
    """The fewest, of the largest kind, that c2sp.org/signed-note has every verifier take."""
    happen(2)
    notary.seal()
    cosignatures = "".join(f"\u2014 sample-witness-{number} {'AAAA' * 1600}\n" for number in range(16))
    (file := tmp_path / "kept.txt").write_text(Tree.latest().checkpoint.replace("\n\n", f"\n\n{cosignatures}"))
    assert auditing._read_checkpoint(file).size == 2
