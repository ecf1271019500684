"""Tests of a policy, written as data."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from sendlatch import compose, from_eml
from sendlatch._message.addresses import recipients, tidy
from sendlatch._message.headers import keep_allowed
from sendlatch.errors import Invalid, SendlatchError, quoted
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.config import tomlfile
from sendlatch_sidecar.config.fields import File
from sendlatch_sidecar.config.schema import Config, Tenant
from sendlatch_sidecar.core.commands import Verdict
from sendlatch_sidecar.core.frequency import Counts, people_of, person
from sendlatch_sidecar.core.terms import Count, Section
from sendlatch_sidecar.policy.rules import Policy
from sendlatch_sidecar.screening.screen import screen


def _counts(given: object) -> object:
    numbers = given.values() if isinstance(given, dict) else [given]
    if not all(type(one) is int and 0 <= one <= 10**9 for one in numbers):
        raise ValueError('give a whole number, or one for each address, as in { "zoe@example.com" = 3 }')
    return given


GivenCounts = Annotated[int | dict[str, int], BeforeValidator(_counts)]


class Case(Section):
    name: str
    expect: Literal["allow", "review", "deny"]
    rule: str | None = None
    quorum: Count | None = None
    #: Keywords for `compose`, or for `from_eml` if `eml` names a file.
    email: dict[str, Any] = Field({})
    eml: File | None = None
    #: Replaces the flags that would be worked out.
    flags: list[str] | None = None
    #: For every recipient, or by address.
    sent_day: GivenCounts = 0
    sent_week: GivenCounts = 0


class _File(Section):
    #: The tenant's own domains, in place of the configuration's.
    domains: list[str] = Field(default=[])
    cases: list[Case] = Field(min_length=1)


def effect(verdict: Verdict) -> tuple[str, str]:
    """What happens while budgets last, and by which rule."""
    if verdict.denied_by:
        return "deny", verdict.denied_by
    return ("allow", verdict.allowed_by[0][0]) if verdict.allowed_by else ("review", verdict.reviewed_by)


def first_flags(action: EmailAction, config: Config, domains: Sequence[str] = ()) -> list[str]:
    """Fills in and validates an email as a sidecar would, and gives the flags it has when nothing was sent yet."""
    action.tenant, action.actor = action.tenant or "default", action.actor or "agent"
    tenant = Tenant(domains=list(domains)) if domains else config.tenant(action.tenant)
    keep_allowed(action, tenant.allow_headers)
    screened = screen(action, config.limits, tenant.own_domains, lambda _: (), tenant.allow_headers)
    return [flag.kind for flag in screened.flags]


def counts_for(action: EmailAction, day: int | Mapping[str, int], week: int | Mapping[str, int]) -> dict[int, Counts]:
    """A week holds at least the emails of its fullest day."""
    people = people_of(recipients(action))
    days, weeks = _by_person(day, people, "sent_day"), _by_person(week, people, "sent_week")
    return {one: Counts(days[one], max(days[one], weeks[one])) for one in people}


def _by_person(given: int | Mapping[str, int], people: Sequence[int], field: str) -> dict[int, int]:
    if isinstance(given, int):
        return dict.fromkeys(people, given)
    found = dict.fromkeys(people, 0)
    for address, count in given.items():
        if (one := person(tidy(address, field))) not in found:
            raise Invalid(f"{field}: {quoted(address)} is not a recipient of the email.")
        found[one] = count
    return found


def run(path: Path, policy: Policy, config: Config) -> Iterator[tuple[str, str | None]]:
    """Each case's name, and its fault if it failed."""
    file = tomlfile.validated(_File, tomlfile.parse(path, tomlfile.read_text(path)), path)
    for case in file.cases:
        try:
            files = case.email.get("attachments", [])
            email = (
                case.email | {"attachments": [_attachment(one, path.parent) for one in files]} if files else case.email
            )
            action = from_eml(case.eml.read_bytes(), **email) if case.eml else compose(**email)
            flags = first_flags(action, config, file.domains)
            counts = counts_for(action, case.sent_day, case.sent_week)
        except (SendlatchError, OSError) as error:
            raise Invalid(f"{path}: cases[{case.name!r}]: {error}") from None
        yield (
            case.name,
            _fault(case, policy.verdict(action, flags if case.flags is None else case.flags, counts=counts)),
        )


def _fault(case: Case, verdict: Verdict) -> str | None:
    result, rule = effect(verdict)
    if case.expect == result and case.rule in (None, rule) and case.quorum in (None, verdict.quorum):
        return None
    by, quorum = f" by {case.rule}" if case.rule else "", f", quorum {case.quorum}" if case.quorum else ""
    return f"expected {case.expect}{by}{quorum}; got {result} by {rule or 'default'}, quorum {verdict.quorum}"


def _attachment(file: Any, folder: Path) -> Any:
    """A path beside the cases, or a table whose content is text."""
    return file | {"content": str(file.get("content", "")).encode()} if isinstance(file, dict) else folder / str(file)
