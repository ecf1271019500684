"""The principals in force. They follow the configuration file, without a restart."""

import time
from collections.abc import Callable, Mapping, Sequence

from sendlatch.errors import Unauthenticated
from sendlatch_sidecar.config.reloading import Reloading
from sendlatch_sidecar.config.schema import Config, PrincipalConfig
from sendlatch_sidecar.config.sso import Sso
from sendlatch_sidecar.core.principal import Actors, Principal, Role
from sendlatch_sidecar.identity.credentials import Credential, Focused, Identity, Proof, SlackUser
from sendlatch_sidecar.identity.double_votes import clashes, explained, without_new
from sendlatch_sidecar.identity.people import People, is_sign_on
from sendlatch_sidecar.identity.rights import Holders, rights_despite_faults, rights_of, sso_despite_faults
from sendlatch_sidecar.identity.ties import tied_by, ties_in
from sendlatch_sidecar.identity.tokens import new_token, token_hash
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.policy import Policy

# How long a file may say nothing, as while an editor saves it, before that is taken to mean that nobody may call.
_BLANK_SECONDS = 5


class Directory:
    """Used on the event loop only."""

    def __init__(self, config: Reloading[Config]) -> None:
        self._config = config
        self._issued: dict[str, Identity] = {}
        self._holders, self._named, self._last_entries, _ = rights_of(config.current.principals)
        self._last_whole, self._last_sso = self._holders, config.current.sso
        self._policy, self._double_votes = Policy(), ""
        self._confirmed: set[str] = set()
        self._follow(config.current.sso, self._last_entries)
        self._configured = _identities(self._holders)
        self._blank_since: float | None = None
        #: False while an entry may have been passed over for a fault, so that its absence shows no purpose.
        self.is_whole = True
        #: Called when the principals have changed.
        self.listeners: list[Callable[[], None]] = []
        config.listeners.append(self._reloaded)

    def hold_to(self, policy: Reloading[Policy], report: Callable[[bool], None]) -> None:
        """From now on, refuses new rights that would let one person meet a quorum of this policy, and reports that."""

        def policy_reloaded() -> None:
            before, self._policy = self._policy, policy.current
            if self.people and self._policy is not before:
                self._reloaded()

        self._policy = policy.current
        policy.listeners.append(policy_reloaded)
        self.listeners.append(lambda: report(bool(self._double_votes)))

    def identify(self, credential: Credential) -> Identity:
        """Who holds this credential now. A token that was added a moment ago works at once."""
        if isinstance(credential, Focused):
            principal, proof = self.identify(credential.credential)
            return Identity(credential.narrow(principal), proof)
        if isinstance(credential, SlackUser):
            self._config.refresh()  # Presses are rare, so each can afford a look at the file.
        if isinstance(credential, Proof | SlackUser):
            reference = credential.reference
        elif credential.secret:
            reference = token_hash(credential.secret)
        else:
            raise Unauthenticated("No token. Send the header `authorization: Bearer TOKEN`.")
        if identity := self._configured.get(reference) or self._issued.get(reference):
            return identity
        self._config.refresh()
        if identity := self._configured.get(reference):
            return identity
        if isinstance(credential, Proof) and is_sign_on(credential):
            if person := self.people and self.people.principal(credential):
                return Identity(person, credential)
            raise Unauthenticated("This sign-in has ended.")
        if isinstance(credential, SlackUser):
            raise Unauthenticated(f'No entry of [[principals]] has slack = "{credential.name}".')
        raise Unauthenticated("The sidecar does not know this token. Make one with `sendlatch token add`.")

    def issue(self, principal: Principal) -> str:
        """A token that exists only in this process's memory."""
        token = new_token()
        reference = token_hash(token)
        self._issued[reference] = Identity(principal, Proof(reference))
        return token

    def tenants(self) -> set[str]:
        named = {tenant for who in self._callers() for tenant in who.tenants}
        return named | self._config.current.tenants.keys()

    def reviewers(self) -> dict[str, set[str]]:
        """Those who can call, for each tenant whose reviewers this configuration names."""
        named = (who for who in self._named if Role.REVIEWER in who.roles)
        found: dict[str, set[str]] = {tenant: set() for one in named for tenant in one.tenants}
        for who in self._callers():
            for tenant in who.only_as(Role.REVIEWER).tenants:
                found.setdefault(tenant, set()).add(who.name)
        return found

    def reviewed(self) -> dict[str, dict[str, Actors]]:
        """The actors of each reviewer who can call, by tenant and name."""
        found: dict[str, dict[str, Actors]] = {}
        for who in self._callers():
            for tenant in who.tenants:
                if actors := who.actors_in(tenant, Role.REVIEWER):
                    found.setdefault(tenant, {})[who.name] = actors
        return found

    def names(self, name: str) -> bool:
        """Whether the file has a whole entry for this name, so that what the entry lacks was taken out on purpose."""
        return any(who.name == name for who in self._named)

    def names_of(self, who: Principal, tenant: str) -> frozenset[str]:
        """All the names that this person votes under. Any thread may ask."""
        return self._ties.get(tenant, {}).get(who.name) or frozenset([who.name])

    def unconfirmed(self) -> Mapping[str, str]:
        """The names of the reviewers whose subjects are not known to have signed on, by their aliases."""
        return self._unconfirmed

    def confirm(self, aliases: set[str]) -> None:
        """These have signed on. See known_subjects.py."""
        self._confirmed |= aliases
        if not aliases.isdisjoint(self._unconfirmed):
            self._tie()
            for listener in self.listeners:
                listener()

    def _callers(self) -> list[Principal]:
        """Those who sign on are in no file, so each claim and value that gives access stands for them."""
        return [*self._holders.values(), *self._groups]

    def _follow(self, sso: Sso | None, entries: Sequence[PrincipalConfig]) -> None:
        #: None without single sign-on.
        self.people = People(sso) if sso else None
        self._groups = [*self.people.groups.values()] if self.people else []
        self._tied_entries = entries
        self._tie()

    def _tie(self) -> None:
        people, entries = self.people, self._tied_entries
        given = (one for one in entries if Role.REVIEWER in one.roles)
        named = {people.names(one.subject)[1]: one.name for one in given if people and one.subject}
        self._unconfirmed = {alias: name for alias, name in named.items() if alias not in self._confirmed}
        self.tied = tied_by(entries, people, self._confirmed)
        self._ties = {tenant: ties_in(tenant, [self.tied]) for tenant in self.tied}

    def _reloaded(self) -> None:
        config = self._config
        if config.path and config.problem:
            rights = rights_despite_faults(config.path, self._last_whole)
            sso, sso_is_whole = sso_despite_faults(config.path, self._last_sso)
        else:
            rights, sso, sso_is_whole = rights_of(config.current.principals), config.current.sso, True
        if rights is None:
            self._blank_since = self._blank_since or time.monotonic()
            if self._configured and time.monotonic() - self._blank_since >= _BLANK_SECONDS:
                log.error("no token works until the configuration can be read")
                self._configured, self.people = {}, None
            return
        holders, self._named, entries, principals_are_whole = rights
        found = clashes(entries, sso, self._policy)
        if sso and found:
            holders, sso = without_new(found, holders, sso, self._last_whole, self._last_sso)
        self._report_double_votes(explained(found, self._policy) if found else "")
        self.is_whole = principals_are_whole and sso_is_whole
        if principals_are_whole:
            self._last_whole, self._last_entries = holders, entries
        if sso_is_whole:
            self._last_sso = sso
        # A fault in an entry must not part a person from their other names.
        self._follow(sso, entries if principals_are_whole else [*self._last_entries, *entries])
        if config.problem is None or holders != self._holders:
            log.info("principals reloaded", count=len({(who.name, who.tenants) for who in holders.values()}))
        self._holders, self._configured, self._blank_since = holders, _identities(holders), None
        for listener in self.listeners:
            listener()

    def _report_double_votes(self, double_votes: str) -> None:
        if double_votes and double_votes != self._double_votes:
            log.error("set-up refused", problem=double_votes)
        self._double_votes = double_votes


def _identities(holders: Holders) -> dict[str, Identity]:
    return {hashed: Identity(who, Proof(hashed)) for hashed, who in holders.items()}
