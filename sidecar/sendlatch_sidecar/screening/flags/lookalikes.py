"""Flags on domains that pass for others, in an email's addresses, links and words."""

from collections.abc import Iterator, Sequence

from sendlatch._message.addresses import domain_of, everyone
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening import domains
from sendlatch_sidecar.screening.flags.making import DANGER, flag
from sendlatch_sidecar.screening.history import History
from sendlatch_sidecar.screening.reading import Reading


def foreign(action: EmailAction, reading: Reading, own: Sequence[str]) -> list[str]:
    """The domains that could be imitations. Those that get the email or its replies come first."""
    sender, *others = everyone(action)
    named = dict.fromkeys([domain_of(box.address) for box in (*others, sender)] + reading.hosts)
    home = _home(action, own)
    return [domain for domain in named if not domains.within(domain, home)]


def flags(action: EmailAction, reading: Reading, own: Sequence[str], history: History) -> Iterator[Flag]:
    suspects, home = foreign(action, reading, own), _home(action, own)
    # With no domains configured, nothing says which of the two is the real one.
    verb = "is not" if own else "differs from the sender's"
    of_ours, of_mailed = [], []
    sites = [domains.site(ours) for ours in home] if suspects else []
    home_and_sites = list(dict.fromkeys([*home, *sites]))
    for domain in suspects:
        # The parent of one of ours is no imitation, and a name under it can imitate only its neighbours.
        near = domains.within(domain, sites)
        originals = [ours for ours in home if domains.site(ours) == domains.site(domain)] if near else home_and_sites
        if original := next((ours for ours in originals if domains.imitates(domain, ours)), None):
            of_ours.append(f"{domains.spelled_out(domain)} {verb} {domains.readable(original)}")
        elif not near and history.has_only_similar(domain):
            of_mailed.append(f"{domains.spelled_out(domain)} is not the similar domain that you have mailed")
    yield from flag("lookalike_domain", DANGER, "Looks like another domain", [*of_ours, *of_mailed])
    # An agent chooses its sender, so only a configured domain is above this.
    mixed = filter(domains.mixes_scripts, suspects if own else [*suspects, *home])
    yield from flag("mixed_script", DANGER, "Mixes alphabets", map(domains.spelled_out, mixed))


def _home(action: EmailAction, own: Sequence[str]) -> Sequence[str]:
    return own or [domain_of(action.sender.address)]
