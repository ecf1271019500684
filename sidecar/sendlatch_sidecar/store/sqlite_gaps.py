"""Zeroes the unused middle of a SQLite file's pages, where a row that has been moved leaves a copy of itself.

`secure_delete` does not reach those copies. `VACUUM` does, but stops all writes while it rewrites the whole file.
The layout is the b-tree page of SQLite's file format.
"""

import os
import struct

# By a b-tree page's first byte.
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
_MAX_POINTER_MAP_BYTE = 5


def zero_gaps(descriptor: int, pages: range, page_size: int, page_count: int, auto_vacuum: bool) -> bool:
    """The caller holds the write lock with an empty log, so that nobody else can write to the file.

    `pages` count from 0. No byte that SQLite reads is changed, so readers and crashes do no harm.
    It says whether it changed any.
    """
    # An overflow or free-list page starts with a page's number, which must not be taken for a b-tree page's kind.
    ambiguous = max(page_count >> 24, _MAX_POINTER_MAP_BYTE if auto_vacuum else 0)
    changed = False
    data = os.pread(descriptor, len(pages) * page_size, pages.start * page_size)
    for number, at in zip(pages, range(0, len(data), page_size), strict=False):
        page = data[at : at + page_size]
        if len(page) == page_size and page[0] in _HEADER_BYTES and page[0] > ambiguous:
            cells, content = struct.unpack_from(">HH", page, 3)
            start = _HEADER_BYTES[page[0]] + 2 * cells
            gap = page[start : content or page_size]
            if gap != (zeros := bytes(len(gap))):
                os.pwrite(descriptor, zeros, number * page_size + start)
                changed = True
    if changed:
        os.fsync(descriptor)
    return changed
