from sendlatch.v1.grant_pb2 import LEVEL_CHECK, LEVEL_DANGER, LEVEL_NOTE, Flag, Grant
from sendlatch_sidecar.review.danger import dangers


def test_only_a_danger_flag_or_a_possible_copy_takes_a_second_step():
    milder = [Flag(kind="external", level=LEVEL_NOTE), Flag(kind="bcc", level=LEVEL_CHECK)]
    grave = Flag(kind="executable", level=LEVEL_DANGER, detail="Can run code: a.exe")
    assert dangers(Grant(flags=milder)) == []
    assert dangers(Grant(flags=[*milder, grave])) == ["Can run code: a.exe"]
    assert dangers(Grant(possibly_sent=True)) == ["It may have been sent already."]
