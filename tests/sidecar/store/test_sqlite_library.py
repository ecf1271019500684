import sqlite3

import pytest

from sendlatch.errors import NotConfigured
from sendlatch_sidecar.store import open_store


def test_an_old_sqlite_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(NotConfigured, match=r"SQLite 3\.34\.1, and the store needs 3\.35"):
        open_store(f"sqlite:{tmp_path}/store.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "module"), [("FTS5", "fts5"), ("JSON", "json_each")])
def test_a_sqlite_without_an_extension_is_refused(tmp_path, monkeypatch, name, module):
    class Lacking(sqlite3.Connection):
        def execute(self, sql, *parameters):
            return super().execute(sql.replace(module, "absent"), *parameters)

    monkeypatch.setattr(sqlite3, "connect", Lacking)
    with pytest.raises(NotConfigured, match=f"lacks {name}"):
        open_store(f"sqlite:{tmp_path}/store.db")
