from fnmatch import fnmatchcase
from itertools import product

from sendlatch_sidecar.identity.overlap import overlap


def test_two_patterns_overlap_when_some_name_fits_both():
    def spelt(letters, longest):
        return ["".join(word) for length in range(1, longest + 1) for word in product(letters, repeat=length)]

    names = spelt("ab", 4)
    fitting = {pattern: {name for name in names if fnmatchcase(name, pattern)} for pattern in spelt("ab*?", 3)}
    for one, other in product(fitting, repeat=2):
        assert overlap([one], [other]) == bool(fitting[one] & fitting[other]), (one, other)
