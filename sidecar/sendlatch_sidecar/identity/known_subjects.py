"""Which subjects have signed on at some sidecar of the store.

An entry's subject may be mistyped, or left from another provider or application. Its owner would then sign on as a
second person. So a subject sets its entry apart from those who sign on only once the provider has vouched for it.
"""

from sendlatch_sidecar.core.spans import FOREVER
from sendlatch_sidecar.identity.directory import Directory
from sendlatch_sidecar.logs import log
from sendlatch_sidecar.runtime.shared import SharedState

# It changes with each new subject, so that one reading says whether to look for any.
_NEWEST = "newest-subject"


class KnownSubjects:
    def __init__(self, directory: Directory, shared: SharedState) -> None:
        self._directory, self._shared = directory, shared
        self._newest: str | None = None
        self._unknown: dict[str, str] = {}

    async def add(self, alias: str) -> None:
        if await self._shared.get(_name(alias)) is None:
            await self._shared.put(_name(alias), "yes", FOREVER)
            await self._shared.put(_NEWEST, alias, FOREVER)
        self._directory.confirm({alias})

    async def catch_up(self) -> None:
        """Tells the directory of those who signed on elsewhere, or before this process started."""
        if not (wanted := self._directory.unconfirmed()):
            return
        newest = await self._shared.get(_NEWEST)
        if (newest, wanted) == (self._newest, self._unknown):
            return
        found = {alias for alias in wanted if await self._shared.get(_name(alias))}
        unknown = {alias: name for alias, name in wanted.items() if alias not in found}
        if unknown.keys() - self._unknown.keys():
            log.warning("subjects have never signed on", principals=sorted(unknown.values()))
        self._newest, self._unknown = newest, unknown
        self._directory.confirm(found)


def _name(alias: str) -> str:
    return f"subject:{alias}"
