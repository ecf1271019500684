"""The principals in force. They follow the configuration file, without a restart."""

from sendlatch.errors import Unauthenticated
from sendlatch_sidecar.config.reloading import Reloading
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core.principal import Principal
from sendlatch_sidecar.identity.credentials import Credential, Identity, Proof
from sendlatch_sidecar.identity.tokens import new_token, token_hash
from sendlatch_sidecar.logs import log


class Directory:
    """Used on the event loop only."""

    def __init__(self, config: Reloading[Config]) -> None:
        self._config = config
        self._issued: dict[str, Identity] = {}
        self._configured = _identities(config.current)
        config.listeners.append(self._reloaded)

    def identify(self, credential: Credential) -> Identity:
        """Who holds this credential now. A token that was added a moment ago works at once."""
        if isinstance(credential, Proof):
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
        raise Unauthenticated("The sidecar does not know this token. Make one with `sendlatch token add`.")

    def issue(self, principal: Principal) -> str:
        """A token that exists only in this process's memory."""
        token = new_token()
        reference = token_hash(token)
        self._issued[reference] = Identity(principal, Proof(reference))
        return token

    def _reloaded(self, config: Config) -> None:
        self._configured = _identities(config)
        log.info("principals reloaded", count=len(config.principals))


def _identities(config: Config) -> dict[str, Identity]:
    return {hashed: Identity(one.principal(), Proof(hashed)) for one in config.principals for hashed in one.tokens}
