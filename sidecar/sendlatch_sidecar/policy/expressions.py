"""What CEL expressions see of an email."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings
from google.protobuf import descriptor_pool

from sendlatch._message.addresses import domain_of
from sendlatch.errors import Invalid
from sendlatch.v1.action_pb2 import EmailAction, Mailbox, Tool
from sendlatch_sidecar.policy.variables_pb2 import File, Person
from sendlatch_sidecar.screening.flags import KINDS

_PERSON = cel.Type(Person.DESCRIPTOR.full_name)
_TEXTS = ("tenant", "actor", "task", "subject", "text", "html")
_VARIABLES = dict.fromkeys(_TEXTS, cel.Type.STRING) | {
    "tool": cel.Type(Tool.DESCRIPTOR.full_name),
    "sender": _PERSON,
    "recipients": cel.Type.List(_PERSON),
    "reply_to": cel.Type.List(_PERSON),
    "attachments": cel.Type.List(cel.Type(File.DESCRIPTOR.full_name)),
    "flags": cel.Type.List(cel.Type.STRING),
}


def compile_all(sources: Mapping[str, str]) -> Callable[[EmailAction, list[str]], list[Any]]:
    """Type-checks the expressions. The function that it returns gives a bool or an error's text for each."""
    env = cel.NewEnv(descriptor_pool.Default(), variables=_VARIABLES, extensions=[ext_strings.ExtStrings()])
    programs = []
    for name, source in sources.items():
        for kind in _flags_named(source) - KINDS:
            raise Invalid(f"rule {name}: there is no flag {kind!r}. The flags are {', '.join(sorted(KINDS))}.")
        try:
            programs.append(env.compile(source))
        except RuntimeError as error:
            raise Invalid(f"rule {name}: {error}") from None
        if programs[-1].return_type() != cel.Type.BOOL:
            raise Invalid(f"rule {name}: `when` must be true or false, not {programs[-1].return_type().name()}.")

    def evaluate(action: EmailAction, flags: list[str]) -> list[Any]:
        activation = env.Activation(_variables(action, flags))
        return [_result(program, activation) for program in programs]

    return evaluate


def _flags_named(source: str) -> set[str]:
    """A misspelt flag is a valid string, and would quietly switch a rule off."""
    tests = re.findall(r"""["'][^"']*["']\s+in\s+flags\b""", source)
    for name in re.findall(r"\bflags\.\w+\(\s*(\w+)\s*,", source):
        tests += re.findall(rf"""(?<![\w.]){name}\s*(?:[!=]=\s*["'][^"']*["']|in\s*\[[^\]]*\])""", source)
    return {kind for test in tests for kind in re.findall(r"""["']([^"']*)["']""", test)}


def _result(program: Any, activation: Any) -> bool | str:
    try:
        value = program.eval(activation).value()
    except RuntimeError as error:
        return str(error)
    return value if isinstance(value, bool) else str(value)  # The engine returns most errors as text.


def _variables(action: EmailAction, flags: list[str]) -> dict[str, Any]:
    def person(box: Mailbox, kind: str) -> Person:
        return Person(name=box.name, address=box.address.lower(), domain=domain_of(box.address), kind=kind)

    return {name: getattr(action, name) for name in _TEXTS} | {
        "tool": action.tool,
        "sender": person(action.sender, "sender"),
        "recipients": [person(box, kind) for kind in ("to", "cc", "bcc") for box in getattr(action, kind)],
        "reply_to": [person(box, "reply_to") for box in action.reply_to],
        "attachments": [
            File(name=file.filename, type=file.content_type.partition(";")[0].lower(), size=len(file.content))
            for file in action.attachments
        ],
        "flags": flags,
    }
