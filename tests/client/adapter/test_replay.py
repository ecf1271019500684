from sendlatch.adapter import replay_delay


def test_the_delay_before_a_replay_doubles_up_to_a_quarter_of_an_hour():
    assert [replay_delay(replays) for replays in (0, 1, 2, 10, 11, 5000)] == [0.5, 1, 2, 512, 900, 900]
