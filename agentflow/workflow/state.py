"""Between a workflow's typed state and its stored tree. Each crossing validates, and none drops a value in silence."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, ValidationError

from agentflow.workflow.definition import S
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.exactness import require_same_models
from audit import codec

_GONE = "The stored state has this field, and the code no longer does"


def from_input(model: type[S], given: object) -> S:
    if isinstance(given, model):
        return given
    if not isinstance(given, Mapping):
        raise InvalidInput({"": f"The input must be an object with the fields of {model.__name__}."})
    known = _accepted_names(model)
    # A misspelt optional field would otherwise vanish, and the run would go on with the default.
    if "extra" not in model.model_config and (unknown := [str(name) for name in given if name not in known]):
        raise InvalidInput(dict.fromkeys(unknown, "The workflow's state has no such field"))
    return _validate(model, given, by_alias=True)


def to_tree(model: type[S], state: S) -> tuple[S, codec.Tree]:
    """The state as the next step will find it, and its tree. A step may have put anything into its fields."""
    try:
        tree = codec.pack(state)
        valid = _validate(model, codec.unpack(tree))
        require_same_models(state, valid)
        return valid, codec.pack(valid)
    except InvalidInput:
        raise
    except ValueError as error:
        raise InvalidInput({"": str(error)}) from None


def from_tree(model: type[S], tree: codec.Tree) -> S:
    stored = codec.unpack(tree)
    if model.model_config.get("extra") != "allow" and (gone := stored.keys() - model.model_fields.keys()):
        raise InvalidInput(dict.fromkeys(sorted(gone), _GONE))
    return _validate(model, stored)


def from_older_tree(model: type[S], tree: codec.Tree) -> S:
    """Like `from_tree`, for a state that other code may have stored. Fields at any depth must survive."""
    valid = from_tree(model, tree)
    if (kept := codec.pack(valid)) != tree and (gone := list(_dropped(tree, kept, ()))):
        raise InvalidInput(dict.fromkeys(gone[:20], _GONE))
    return valid


def from_correction(model: type[S], values: dict[str, Any]) -> S:
    """Stored fields with a person's changes. A misspelt name, at any depth, is refused rather than dropped."""
    try:
        given = codec.pack(values)
    except codec.Unstorable as error:
        raise InvalidInput({"": str(error)}) from None
    valid = _validate(model, values)
    # A file that is given with its content is stored as a reference.
    if gone := [path for path in _dropped(given, codec.pack(valid), ()) if not path.endswith((".text", ".base64"))]:
        raise InvalidInput(dict.fromkeys(gone[:20], "The workflow's state has no such field"))
    return valid


def _dropped(stored: codec.Tree, kept: codec.Tree, path: tuple[object, ...]) -> Iterator[str]:
    if type(stored) is type(kept) is dict:
        for name, item in stored.items():
            if name in kept:
                yield from _dropped(item, kept[name], (*path, name))
            elif not name.startswith("$"):
                yield ".".join(map(str, (*path, name)))
    elif type(stored) is type(kept) is list:
        for index, (item, other) in enumerate(zip(stored, kept, strict=False)):
            yield from _dropped(item, other, (*path, index))


def _validate(model: type[S], values: Any, *, by_alias: bool = False) -> S:
    try:
        # Lax even for a strict model: storage and JSON carry an enum as its value, and a model as a mapping.
        return model.model_validate(values, strict=False, by_name=True, by_alias=by_alias)
    except ValidationError as error:
        raise InvalidInput.from_pydantic(error) from None
    except Exception as error:
        # pydantic passes on whatever a validator raises besides ValueError. Its message could quote the state.
        raise InvalidInput({"": f"A validator of {model.__name__} raised {type(error).__name__}"}) from error


def _accepted_names(model: type[BaseModel]) -> set[object]:
    names: set[object] = set(model.model_fields)
    for field in model.model_fields.values():
        alias = field.validation_alias
        for choice in alias.choices if isinstance(alias, AliasChoices) else [alias]:
            names.add(choice.path[0] if isinstance(choice, AliasPath) else choice)
    return names
