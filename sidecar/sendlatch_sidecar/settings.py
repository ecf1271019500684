"""The configuration in force. Principals and policy follow their files, without a restart."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sendlatch.errors import Invalid, Unauthenticated
from sendlatch_sidecar.config import Config
from sendlatch_sidecar.core.principal import Principal, Role
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.tokens import new_token, token_hash


class _Watched:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._seen: tuple[int, ...] = ()
        self.changed()

    def changed(self) -> bool:
        before = self._seen
        if self._path:
            with suppress(OSError):  # An editor may be between removing and renaming.
                status = self._path.stat()
                self._seen = (status.st_ino, status.st_mtime_ns, status.st_size)
        return self._seen != before


class Settings:
    def __init__(self, path: Path, load: Callable[[], Config]) -> None:
        self._path, self._load_file = path, load
        self._config_file = _Watched(path)
        self.config = self._load()
        self._policy_file = _Watched(self.config.policy)
        self.policy = Policy.load(self.config.policy)
        self._mailers: dict[str, Principal] = {}
        self._admit(self.config)
        #: Where reviewers reach the page, if that is known.
        self.public_url = self.config.public_url

    def authenticate(self, token: str) -> Principal:
        return self.holder(token_hash(token))

    def holder(self, hashed: str) -> Principal:
        """The principal with this token hash. A token that was added a moment ago works at once."""
        principal = self._principals.get(hashed)
        if principal is None:
            self.refresh()
            principal = self._principals.get(hashed)
        if principal is None:
            raise Unauthenticated("The sidecar does not know this token. Make one with `sendlatch token add`.")
        return principal

    def mailer_token(self, tenant: str) -> str:
        """A token that exists only in this process's memory."""
        token = new_token()
        mailer = Principal(
            "sendlatch:mailer",
            (tenant,),
            frozenset([Role.ADAPTER]),
            ("*",),
            mailer=True,
            token=token_hash(token),
        )
        self._mailers[mailer.token] = self._principals[mailer.token] = mailer
        return token

    def refresh(self) -> None:
        """Applies files that have changed. A bad file leaves what was in force."""
        if self._config_file.changed():
            try:
                config = self._load()
            except Invalid as error:
                log.error("configuration not reloaded", problem=str(error))
            else:
                self._admit(config)
                log.info("principals reloaded", count=len(config.principals))
                waiting = [key for key, value in config if key != "principals" and value != getattr(self.config, key)]
                if waiting:
                    log.warning("restart to apply", keys=waiting)
        if self._policy_file.changed():
            try:
                self.policy = Policy.load(self.config.policy)
            except Invalid as error:
                log.error("policy not reloaded", problem=str(error))
            else:
                log.info("policy reloaded", policy=self.policy.digest)

    def _load(self) -> Config:
        config = self._load_file()
        if not config.principals:  # As a file is, for a moment, while some editors save it.
            raise Invalid(f"{self._path} has no principals, so nobody could call. Add one with `sendlatch token add`.")
        return config

    def _admit(self, config: Config) -> None:
        configured = {token: one.principal(token) for one in config.principals for token in one.tokens}
        self._principals = configured | self._mailers
