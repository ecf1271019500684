"""A tenant's counts for caps, as entries. They follow from its grants, and hold digests and times, never an address."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from sendlatch_sidecar.core.frequency import Booking, Counts, Mailings, booking_of
from sendlatch_sidecar.core.record_pb2 import Counted, Record


class Tally:
    """For one transaction. Noting a grant again changes nothing, so the order and number of notes do not matter."""

    def __init__(
        self, read: Callable[[Collection[str]], Mapping[str, bytes]], people_of: Callable[[Record], Sequence[int]]
    ) -> None:
        """`read` gives the entries that exist. `people_of` is for a record that does not name its own."""
        self._read, self._people_of = read, people_of
        self._people: dict[int, Mailings] = {}
        self._grants: dict[str, Counted] = {}
        self._unsettled: dict[str, Record] = {}
        self._changed_people: set[int] = set()
        self._changed_grants: set[str] = set()

    def note(self, records: Iterable[Record]) -> None:
        """Takes grants as they now are."""
        self._unsettled.update((record.id, record) for record in records)

    def load(self, grant_ids: Iterable[str], people: Iterable[int]) -> None:
        """Reads in one query what is not known yet."""
        grants = {_grant_entry(one): one for one in grant_ids if one not in self._grants}
        persons = {_person_entry(one): one for one in people if one not in self._people}
        found = self._read([*grants, *persons]) if grants or persons else {}
        self._grants.update((one, Counted.FromString(found.get(name, b""))) for name, one in grants.items())
        self._people.update((one, Mailings(found.get(name, b""))) for name, one in persons.items())

    def counts(self, grant_id: str, people: Sequence[int], time: int, now: int) -> dict[int, Counts]:
        """For a grant that would go at `time`, the other emails of each of its people who has any."""
        self._settle()
        self.load([grant_id], people)
        own, found = _booking(self._grants[grant_id]), {}
        for one in people:
            mailings = self._people[one]
            removed = own and mailings.remove(own)
            if (counts := mailings.around(time, now)).week:
                found[one] = counts
            if own and removed:
                mailings.add(own)
        return found

    def entries(self, now: int) -> dict[str, bytes]:
        """Those that have changed."""
        self._settle()
        return {_person_entry(one): self._people[one].serialized(now) for one in self._changed_people} | {
            _grant_entry(one): self._grants[one].SerializeToString() for one in self._changed_grants
        }

    def _settle(self) -> None:
        records, self._unsettled = self._unsettled, {}
        self.load(records, ())
        moved = [(one, new) for one in records.values() if (new := booking_of(one)) != _booking(self._grants[one.id])]
        for record, _ in moved:
            if not (record.people or self._grants[record.id].people):
                self._grants[record.id].people.extend(self._people_of(record))
        self.load((), [one for record, _ in moved for one in record.people or self._grants[record.id].people])
        for record, new in moved:
            counted = self._grants[record.id]
            old, people = _booking(counted), record.people[:] or counted.people[:]
            for one in people:
                if old:
                    self._people[one].remove(old)
                if new:
                    self._people[one].add(new)
                self._changed_people.add(one)
            counted.at, counted.until = new or (0, 0)
            # By the time an approval is seen to have ended, retention may have taken the people from its record.
            counted.people[:] = people if new and (new.until or not record.people) else []
            self._changed_grants.add(record.id)


def _booking(counted: Counted) -> Booking | None:
    return Booking(counted.at, counted.until) if counted.at else None


def _person_entry(person: int) -> str:
    return f"mailed:{person:016x}"


def _grant_entry(grant_id: str) -> str:
    return f"counted:{grant_id}"
