"""How much work one reading may do."""


class TooComplex(Exception):
    """Reading on would take time or memory out of proportion to the HTML's size."""


class Budget:
    """Counts steps of about a microsecond. A clock would give one email different flags on different days."""

    def __init__(self, characters: int) -> None:
        self._left = 200_000 + 2 * characters

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise TooComplex
