"""Reads a TOML file that a person wrote, and explains what is wrong with it."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from sendlatch.errors import Invalid

M = TypeVar("M", bound=BaseModel)
#: The variable or flag that gave a value in place of the file, by the keys that lead to it.
Overrides = Mapping[tuple[str, ...], str]

# Pydantic's own words for these name Python's types.
_WANTED = {
    "string_type": "text, in quotes",
    "path_type": "a path, in quotes",
    "model_type": "a table",
    "dict_type": "a table",
}


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError:
        raise Invalid(f"{path} is not UTF-8. Save it as UTF-8.") from None


def parse(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        pasted = set(text) & set("\xa0\u201c\u201d")
        advice = " It has non-breaking spaces or curly quotes; retype them." if pasted else ""
        raise Invalid(f"{path} is not valid TOML in UTF-8: {error}.{advice}") from None


def validated(model: type[M], data: dict[str, Any], path: Path, overrides: Overrides | None = None) -> M:
    try:
        return model.model_validate(data, context=path.absolute().parent)
    except ValidationError as error:
        lines = (f"{_source(one, path, overrides or {})}: {_explain(one, model, data)}" for one in error.errors())
        raise Invalid("\n".join(lines)) from None


def _source(problem: Any, path: Path, overrides: Overrides) -> str:
    """Where to put the fault right. One of a whole table may lie in the file, or in any override within it."""
    # A check of the whole file has no place, and starts its message with the key.
    steps = problem["loc"] or [_message(problem).partition(":")[0]]
    place = tuple(step for step in steps if isinstance(step, str))
    for keys, name in overrides.items():
        if place[: len(keys)] == keys:
            return name
    table = place[:-1] if problem["type"] == "missing" else place
    within = sorted({name for keys, name in overrides.items() if keys[: len(table)] == table})
    return f"{path} with {', '.join(within)}" if within else str(path)


def _message(problem: Any) -> str:
    return str(problem["msg"]).removeprefix("Value error, ")


def _explain(problem: Any, model: type[BaseModel], data: Any) -> str:
    """Names the place and the fault. It never repeats the value, which may be a secret in the wrong place."""
    place = ""
    for step in problem["loc"]:
        if isinstance(step, int) and isinstance(data, dict):
            continue  # A single table, where there may be several.
        if isinstance(step, int):
            data = data[step] if isinstance(data, list) else None
            place += f"[{data['name']!r}]" if isinstance(data, dict) and "name" in data else f"[{step}]"
        else:
            data = data.get(step) if isinstance(data, dict) else None
            place += f".{step if step.isprintable() else repr(step)}"
    message = _message(problem)
    if problem["type"] == "extra_forbidden":
        key = problem["loc"][-1]
        close = difflib.get_close_matches(key.lower(), _keys(model), n=1)
        advice = (
            " It belongs in another table; check the [heading] above it."
            if close == [key]
            else f" Did you mean {close[0]}?"
            if close
            else ""
        )
        message = "there is no such key here." + advice
    elif problem["type"] == "list_type" and isinstance(data, dict):
        message = "must be a list. A heading for one of its tables has double brackets, as in [[...]]"
    elif problem["type"] == "too_short" and not data:
        message = "must not be empty"
    elif problem["type"] in _WANTED:
        message = f"must be {_WANTED[problem['type']]}"
    return f"{place.removeprefix('.')}: {message}" if place else message


def _keys(kind: Any) -> set[str]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return set(kind.model_fields).union(*(_keys(field.annotation) for field in kind.model_fields.values()))
    return set().union(*map(_keys, get_args(kind)))
