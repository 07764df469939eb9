import base64
import hashlib
import json

import pytest

from audit.seals import merkle
from tests.support.installation import SHARED_DATA

# The leaves of the published happy paths.
LEAVES = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657", "606162636465666768696a6b6c6d6e6f"]


def vectors(name):
    file = SHARED_DATA / "rfc6962" / f"{name}.json"
    if not file.exists():
        pytest.skip("The RFC 6962 vectors are not in ../shared/data.")
    return json.loads(file.read_text())


def raw(written):
    return base64.b64decode(written or "")


def proof_of(vector):
    return [raw(each) for each in vector["proof"] or []]


def by_definition(leaves):
    if len(leaves) == 1:
        return hashlib.sha256(b"\x00" + leaves[0]).digest()
    middle = max(2**n for n in range(20) if 2**n < len(leaves))
    return hashlib.sha256(b"\x01" + by_definition(leaves[:middle]) + by_definition(leaves[middle:])).digest()


def subtrees(leaves):
    return lambda start, stop: by_definition(leaves[start:stop])


def test_inclusion_is_judged_as_the_published_vectors_say():
    published = vectors("inclusion")
    judged = {
        v["name"]: merkle.verify_inclusion(raw(v["leafHash"]), v["leafIdx"], v["treeSize"], proof_of(v), raw(v["root"]))
        for v in published
    }
    assert judged == {v["name"]: not v["wantErr"] for v in published}
    assert set(judged.values()) == {True, False}


def test_consistency_is_judged_as_the_published_vectors_say():
    published = vectors("consistency")
    judged = {
        v["name"]: merkle.verify_consistency(v["size1"], v["size2"], proof_of(v), raw(v["root1"]), raw(v["root2"]))
        for v in published
    }
    assert judged == {v["name"]: not v["wantErr"] for v in published}
    assert set(judged.values()) == {True, False}


def test_roots_and_proofs_are_those_of_the_published_happy_paths():
    subtree = subtrees([bytes.fromhex(leaf) for leaf in LEAVES])
    included, grown = (
        [v for v in vectors(n) if v["name"].endswith("/happy-path")] for n in ("inclusion", "consistency")
    )
    assert included and grown
    for v in included:
        assert merkle.root(v["treeSize"], subtree) == raw(v["root"])
        assert merkle.inclusion(v["leafIdx"], v["treeSize"], subtree) == proof_of(v)
    for v in grown:
        assert merkle.consistency(v["size1"], v["size2"], subtree) == proof_of(v)


def test_every_proof_of_every_small_tree_holds_and_only_for_its_place():
    leaves = [bytes([n]) for n in range(20)]
    subtree, frontier, roots = subtrees(leaves), merkle.Frontier(), [merkle.EMPTY]
    for size, last in enumerate(leaves, 1):
        frontier = merkle.Frontier(frontier.size, frontier.packed)
        frontier.add(merkle.leaf_hash(last))
        roots.append(root := frontier.root)
        assert root == by_definition(leaves[:size])
        for index in range(size):
            hashed, proof = merkle.leaf_hash(leaves[index]), merkle.inclusion(index, size, subtree)
            assert [at for at in range(size) if merkle.verify_inclusion(hashed, at, size, proof, root)] == [index]
            proof = merkle.consistency(index + 1, size, subtree)
            assert merkle.verify_consistency(index + 1, size, proof, roots[index + 1], root)
            assert not merkle.verify_consistency(index + 1, size, proof, roots[index], root)
