"""The check is skipped only when the folder's timestamp proves that nothing has left it."""

from types import SimpleNamespace

import pytest

from sendlatch_sidecar.store import in_place
from sendlatch_sidecar.store.in_place import InPlace, file_id


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(in_place, "monotonic", lambda: clock.now)
    return clock


def test_a_file_in_a_settled_folder_is_left_alone_until_the_folder_changes(tmp_path, monkeypatch, clock):
    file, checks = tmp_path / "file", []
    file.touch()
    is_in_place = InPlace(file, file_id(file))
    monkeypatch.setattr(in_place, "file_id", lambda path: checks.append(clock.now) or file_id(path))
    for clock.now in (0, 3, 6):
        file.write_text("A write does not change the folder.")
        assert is_in_place()
    assert checks == [0, 3]
    tmp_path.rename(tmp_path.with_suffix(".away"))
    assert not is_in_place()


@pytest.mark.parametrize("replaced", ["link", "elsewhere/file"])
def test_a_change_at_either_end_of_a_symbolic_link_is_seen(tmp_path, clock, replaced):
    link, file, other = tmp_path / "link", tmp_path / "elsewhere/file", tmp_path / "spare/other"
    for one in (file, other):
        one.parent.mkdir()
        one.touch()
    link.symlink_to(file)
    is_in_place = InPlace(link, file_id(link))
    for clock.now in (0, 3, 6):
        assert is_in_place()
    other.replace(tmp_path / replaced)
    assert not is_in_place()


@pytest.mark.parametrize(("stamp", "tick"), [(5 * 10**9 + 4, 0.01), (6 * 10**9, 2)], ids=["jiffies", "whole seconds"])
def test_a_removal_that_gets_the_timestamp_of_the_change_before_it_is_seen(tmp_path, monkeypatch, clock, stamp, tick):
    folder = SimpleNamespace(st_dev=1, st_ino=1, st_ctime_ns=stamp)
    file = tmp_path / "file"
    stamping = SimpleNamespace(stat=lambda path: file.stat() if path == file else folder, fspath=str)
    monkeypatch.setattr(in_place, "os", stamping)
    file.touch()
    is_in_place = InPlace(file, file_id(file))
    for clock.now in (0, tick):
        assert is_in_place()
    file.unlink()
    for clock.now in (tick, 10, 20):
        assert not is_in_place()
