"""What CEL expressions see of an email."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings
from google.protobuf import descriptor_pool
from google.protobuf.wrappers_pb2 import StringValue

from sendlatch._message.addresses import domain_of
from sendlatch.errors import Invalid
from sendlatch.v1.action_pb2 import EmailAction, Mailbox, Tool
from sendlatch_sidecar.core import frequency
from sendlatch_sidecar.core.frequency import Counts
from sendlatch_sidecar.policy.rules import COUNTS, UNREAD
from sendlatch_sidecar.policy.variables_pb2 import File, Person
from sendlatch_sidecar.screening.flags import KINDS
from sendlatch_sidecar.screening.reading import Reading
from sendlatch_sidecar.screening.urls import host

_PERSON = cel.Type(Person.DESCRIPTOR.full_name)
_TEXTS = ("tenant", "actor", "task", "subject", "text", "html")
_REPLIED_TO = ("reply_to", "shown_to", "shown_cc")
_FROM_READING = re.compile(r"\b(?:words|links|link_hosts)\b")
_SENDERS_COUNTS = re.compile(r"\bsender\s*\.\s*sent_(?:day|week)\b")

#: Gives a bool or an error's text for each expression, for these counts of the recipients.
Results = Callable[[Mapping[int, Counts]], list[bool | str]]
#: Runs the expressions that name no count. The reading is made only if an expression needs it.
Evaluate = Callable[[EmailAction, Callable[[], Reading], list[str]], Results]


def compile_all(sources: Mapping[str, str]) -> Evaluate:
    # The engine cuts a Python string short at a NUL, and not one in a StringValue. It takes those only as
    # dynamic values, so each expression is checked with the true types and then compiled without them.
    checking, running = _environment(cel.Type.STRING), _environment(cel.Type.DYN)
    programs = []
    for name, source in sources.items():
        for kind in _flags_named(source) - KINDS:
            raise Invalid(f"rule {name}: there is no flag {kind!r}. The flags are {', '.join(sorted(KINDS))}.")
        if "\0" in source:
            raise Invalid(f"rule {name}: `when` holds a NUL. Write it as \\x00 within a string.")
        if _SENDERS_COUNTS.search(source):
            raise Invalid(f"rule {name}: only `recipients` have sent_day and sent_week.")
        try:
            result = checking.compile(source).return_type()
            programs.append(running.compile(source))
        except RuntimeError as error:
            raise Invalid(f"rule {name}: {error}") from None
        if result != cel.Type.BOOL:
            raise Invalid(f"rule {name}: `when` must be true or false, not {result.name()}.")
    needs_reading = any(map(_FROM_READING.search, sources.values()))

    counting = {at: source for at, source in enumerate(sources.values()) if COUNTS.search(source)}
    named_by_counting = set(re.findall(r"\w+", " ".join(counting.values())))

    def evaluate(action: EmailAction, read: Callable[[], Reading], flags: list[str]) -> Results:
        variables = _variables(action, flags) | (_read_variables(read()) if needs_reading else {})
        activation = running.Activation(variables)
        fixed = [False if at in counting else _result(one, activation) for at, one in enumerate(programs)]
        if not counting:
            return lambda _: fixed
        # No more of the email than these rules name waits for the lock, or is copied under it.
        kept = {name: value for name, value in variables.items() if name in named_by_counting}
        recipients = [(one, frequency.person(one.address)) for one in variables["recipients"]]

        def results(counts: Mapping[int, Counts]) -> list[bool | str]:
            for recipient, person in recipients:
                recipient.sent_day, recipient.sent_week = counts.get(person, (0, 0))
            again = running.Activation(kept)
            return [_result(programs[at], again) if at in counting else one for at, one in enumerate(fixed)]

        return results

    return evaluate


def _environment(text: Any) -> Any:
    variables = dict.fromkeys([*_TEXTS, "words"], text) | {
        "links": cel.Type.List(text),
        "link_hosts": cel.Type.List(text),
        "tool": cel.Type(Tool.DESCRIPTOR.full_name),
        "sender": _PERSON,
        "recipients": cel.Type.List(_PERSON),
        "reply_to": cel.Type.List(_PERSON),
        "attachments": cel.Type.List(cel.Type(File.DESCRIPTOR.full_name)),
        "flags": cel.Type.List(cel.Type.STRING),
    }
    return cel.NewEnv(descriptor_pool.Default(), variables=variables, extensions=[ext_strings.ExtStrings()])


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
    if isinstance(value, bool):
        return value
    # The engine returns most errors as text.
    return UNREAD if str(value).startswith("UNKNOWN: No value with name") else str(value)


def _variables(action: EmailAction, flags: list[str]) -> dict[str, Any]:
    def person(box: Mailbox, kind: str) -> Person:
        return Person(name=box.name, address=box.address.lower(), domain=domain_of(box.address), kind=kind)

    return {name: StringValue(value=getattr(action, name)) for name in _TEXTS} | {
        "tool": action.tool,
        "sender": person(action.sender, "sender"),
        "recipients": [person(box, kind) for kind in ("to", "cc", "bcc") for box in getattr(action, kind)],
        # A reply to all goes to those who are only named, so a rule that guards replies must see them.
        "reply_to": [person(box, kind) for kind in _REPLIED_TO for box in getattr(action, kind)],
        "attachments": [
            File(name=file.filename, type=file.content_type.partition(";")[0].lower(), size=len(file.content))
            for file in action.attachments
        ],
        "flags": flags,
    }


def _read_variables(reading: Reading) -> dict[str, Any]:
    """Left out if they would be only a part, so that a rule which depends on them errs, and so never allows."""
    if not reading.complete:
        return {}
    targets = reading.targets
    return {
        "words": StringValue(value=reading.words),
        "links": [StringValue(value=target) for target in targets],
        "link_hosts": [StringValue(value=name) for name in dict.fromkeys(map(host, targets)) if name],
    }
