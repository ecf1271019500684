"""Joins the soft line breaks of RFC 3676, as a reader's program would."""

import re
from io import StringIO

_SIGNATURE = "-- "
_FIXED_LINE = r"\n(?:>*+ ?$|(?:>++ |(?!>)).++(?<! ))"
_SOFT_LINE = rf"(?!{_SIGNATURE}$).++(?<= )\n(?P=quotes)(?!>) ?+(?!{_SIGNATURE}$)"
# A step for each line would take seconds over a body of very short ones.
_PIECE = re.compile(rf"(?:{_FIXED_LINE})++|\n(?P<quotes>>*+) ?+(?P<soft>(?:{_SOFT_LINE})*+)(?P<last>.*)", re.MULTILINE)


def unflowed(text: str, delete_space: bool) -> str:
    out = StringIO()
    for piece in _PIECE.finditer("\n" + text):
        quotes, soft, last = piece.groups()
        if quotes is None:
            out.write(piece[0].replace("\n ", "\n").replace(" \n", "\n").removesuffix(" "))
            continue
        start = f"\n{quotes}"
        gap = " " if quotes and (soft or last) else ""
        if soft:
            soft = soft.replace(f"{start} ", start).replace(f" {start}" if delete_space else start, "")
        if delete_space and last != _SIGNATURE:
            last = last.removesuffix(" ")
        out.write(f"{start}{gap}{soft}{last}")
    return out.getvalue()[1:]
