"""Measures in short turns, since a shared host's speed moves by a tenth within seconds."""

import statistics
from collections import defaultdict


def in_turns(turns, measures, before_each=lambda: None):
    """`measures` are by the suffix for their figures' names. A rate is over all turns, and any other a median."""
    taken = defaultdict(list)
    for turn in range(turns):
        for suffix in both_ways(list(measures), turn):
            before_each()
            for figure, value in measures[suffix]().items():
                taken[figure, suffix].append(value)
    return {
        figure + suffix: (statistics.harmonic_mean if figure == "rate" else statistics.median)(values)
        for (figure, suffix), values in taken.items()
    }


def both_ways(measures, number):
    """Reversed every other time, since going first can help or hurt."""
    return measures[::-1] if number % 2 else measures
