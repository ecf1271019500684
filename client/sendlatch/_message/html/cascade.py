"""Which declarations hold for an element. Where the screen decides, a property has several possible values."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from sendlatch._message.html import declarations
from sendlatch._message.html.budget import Budget
from sendlatch._message.html.declarations import ADDRESS, Declaration
from sendlatch._message.html.properties import DOUBTFUL, QUIRK

_MAX_VARIABLE = 300
_VAR = re.compile(r"(?ai)(?<![^\s(,:])var\(\s*(--[\w-]+)\s*(?:,((?:[^()]|\([^()]*\))*))?\)")

#: Custom properties by name. None stands for a value that is too long, or that depends on the screen.
Variables = dict[str, str | None]


class Cascaded(NamedTuple):
    #: By longhand. "unset" is among the values of a property that may have none.
    values: dict[str, list[Any]]
    variables: Variables
    unknown: list[str]


def cascade(
    applying: Iterable[tuple[Declaration, bool]], inherited: Variables, quirks: bool, budget: Budget
) -> Cascaded:
    """`applying` is each declaration, weakest first, with whether it is certain to apply."""
    ordered = sorted(applying, key=lambda item: item[0].important)
    budget.spend(2 * len(ordered))
    found = Cascaded({}, _variables(ordered, inherited, budget), [])
    for declaration, certain in ordered:
        if declaration.variable and not declaration.name.startswith("--"):
            budget.spend(50 + len(declaration.value))
            declaration = _substituted(declaration, found.variables)
        if declaration.unknown:
            found.unknown.append(str(declaration))
        effects = declaration.effects
        if QUIRK in effects and not quirks:
            continue
        for name, value in effects.items():
            if certain and DOUBTFUL not in effects:
                found.values[name] = [value]
            else:
                found.values.setdefault(name, ["unset"]).append(value)
    return found


def _variables(ordered: list[tuple[Declaration, bool]], inherited: Variables, budget: Budget) -> Variables:
    own = {
        item.name: item.value if certain and len(item.value) <= _MAX_VARIABLE else None
        for item, certain in ordered
        if item.name.startswith("--")
    }
    if not own:
        return inherited
    budget.spend(len(inherited) + 20 * len(own))
    # One that names another of the same element's is followed one step, which leaves no room for a cycle.
    plain = {name: None if value is None or "var(" in value.lower() else value for name, value in own.items()}
    known = inherited | plain
    return inherited | {name: value and _expanded(value, known) for name, value in own.items()}


def _expanded(value: str, variables: Variables) -> str | None:
    if len(value) > _MAX_VARIABLE or any(variables.get(name, "") is None for name, _ in _VAR.findall(value)):
        return None
    value = _VAR.sub(lambda match: f" {variables.get(match[1]) or match[2] or 'unset'} ", value)
    return None if len(value) > _MAX_VARIABLE or "var(" in value.lower() else value


def _substituted(declaration: Declaration, variables: Variables) -> Declaration:
    value = _expanded(declaration.value, variables)
    parsed = declarations.from_text(f"{declaration.name}:{value}".replace(ADDRESS, "url(cid:picture)")) if value else ()
    # With var(), a value that a browser refuses resets the property, where otherwise it would be skipped.
    if len(parsed) == 1 and parsed[0].effects and QUIRK not in parsed[0].effects:
        return parsed[0]
    return Declaration(declaration.name, declaration.value, unknown=True)
