"""Reads a TOML file that a person wrote, and explains what is wrong with it."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from sendlatch.errors import Invalid

M = TypeVar("M", bound=BaseModel)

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


def validated(model: type[M], data: dict[str, Any], path: Path) -> M:
    try:
        return model.model_validate(data, context=path.absolute().parent)
    except ValidationError as error:
        problems = (_explain(problem, model, data) for problem in error.errors())
        raise Invalid("\n".join(f"{path}: {problem}" for problem in problems)) from None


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
    message = problem["msg"].removeprefix("Value error, ")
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
    return f"{place.removeprefix('.')}: {message}" if place else str(message)


def _keys(kind: Any) -> set[str]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return set(kind.model_fields).union(*(_keys(field.annotation) for field in kind.model_fields.values()))
    return set().union(*map(_keys, get_args(kind)))
