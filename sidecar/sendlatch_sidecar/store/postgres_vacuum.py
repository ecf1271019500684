"""Gets deleted rows out of PostgreSQL's table files, as far as that can be done while sidecars serve.

Plain VACUUM frees a row's space without overwriting it. VACUUM FULL writes new files, and locks the table meanwhile.
"""

import time
from collections.abc import Callable

from sendlatch_sidecar.store.connections import Connection

# Those whose rows can hold a person. The planner keeps samples of them in pg_statistic.
_TABLES = ("grants", "contents", "searches", "words", "indexed_terms", "blobs", "entries", "notes")
# Sidecars wait while a table is rewritten, and give up after 8 seconds.
_MAX_REWRITTEN_BYTES = 16 * 2**20
_TRIES, _PAUSE = 100, 0.03
# The rows that any of these could still see are copied into the new files.
_OLDER_READERS = """
    SELECT 1 FROM pg_stat_activity WHERE pid != pg_backend_pid() AND (datname = current_database() OR datname IS NULL)
        AND greatest(age(backend_xmin), age(backend_xid)) >= age(?::text::xid)
    UNION ALL SELECT 1 FROM pg_replication_slots WHERE age(xmin) >= age(?::text::xid)
"""
# VACUUM skips any other table without an error, as it does one that is locked.
_OWNED = """
    SELECT 1 FROM pg_class, pg_database WHERE pg_class.oid = to_regclass(?) AND datname = current_database()
        AND (pg_has_role(relowner, 'USAGE') OR pg_has_role(datdba, 'USAGE'))
"""


def vacuum(db: Connection) -> list[str]:
    """Gives the tables that it did not rewrite."""
    db.run(f"ANALYZE {', '.join(_TABLES)}")
    ((now,),) = db.run("SELECT pg_current_xact_id()::xid::text")
    is_unseen = _soon(lambda: not db.run(_OLDER_READERS, (now, now)))
    left = [table for table in (*_TABLES, "pg_statistic") if not (is_unseen and _rewrite(db, table))]
    if left:
        db.run(f"VACUUM {', '.join(left)}")
    return left


def _rewrite(db: Connection, table: str) -> bool:
    about = f"SELECT pg_relation_filenode('{table}'), pg_total_relation_size('{table}')"
    ((file, size),) = db.run(about)
    may_rewrite = db.run(_OWNED, (table,))

    def is_rewritten() -> bool:
        # A lock that it waited for would hold up every sidecar.
        db.run(f"VACUUM (FULL, SKIP_LOCKED) {table}")
        return bool(db.run(about)[0][0] != file)

    return bool(may_rewrite) and size <= _MAX_REWRITTEN_BYTES and _soon(is_rewritten)


def _soon(condition: Callable[[], bool]) -> bool:
    for _ in range(_TRIES):
        if condition():
            return True
        time.sleep(_PAUSE)
    return False
