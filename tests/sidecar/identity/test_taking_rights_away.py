"""Taking a right out of the configuration works whatever else is wrong with the file."""

import httpx
import pytest

from sendlatch.errors import Forbidden, NotFound, SendlatchError, Unauthenticated
from sendlatch.testing import LocalGate, free_port
from sendlatch_sidecar.identity import directory
from sendlatch_sidecar.identity.tokens import token_hash
from tests.support import cli, email, eventually
from tests.support.clock import ClockedGate


def refused(call):
    try:
        call()
    except SendlatchError as error:
        return type(error)


def test_token_remove_works_beside_a_typo_which_shows_everywhere():
    port = free_port()
    with (
        LocalGate(web=True, env={"SENDLATCH_METRICS": f"127.0.0.1:{port}"}) as gate,
        httpx.Client(base_url=gate.url) as page,
    ):
        page.post("/login", data={"token": gate.add_token("second", "reviewer")})
        waiting = gate.reviewer.watch(states=["sent"])
        sound = gate.config.read_text()
        gate.config.write_text('retention = "90 days"\n' + sound)
        assert "Removed" in cli("token", "remove", "reviewer", "--config", gate.config)
        eventually(lambda: refused(gate.reviewer.list) is Unauthenticated, 10)
        assert refused(lambda: next(waiting)) is Unauthenticated
        assert "second" in cli("token", "list", "--config", gate.config)
        eventually(lambda: "configuration file cannot be loaded" in page.get("/").text)
        assert "configuration file cannot be loaded" in cli("health", gate=gate, status=1)
        assert 'sendlatch_fault{part="configuration"} 1.0' in httpx.get(f"http://127.0.0.1:{port}").text
        assert "retention" in gate.log and gate.agent.request(email()).id
        gate.config.write_text(sound)
        eventually(lambda: "cannot be loaded" not in page.get("/").text)


def test_a_hand_edit_takes_a_right_away_whatever_else_is_broken():
    with LocalGate() as gate:
        sound, hashed = gate.config.read_text(), token_hash(gate.tokens["reviewer"])
        other_typo = sound.replace('name = "adapter"', 'nmae = "adapter"')
        for text, error in [
            (sound.replace(hashed, "") + "\n[nonsense", Unauthenticated),
            (sound.replace(f'tokens = ["{hashed}', f'# tokens = ["{hashed}') + "\n[nonsense", Unauthenticated),
            (other_typo.replace(f'"{hashed}"', ""), Unauthenticated),
            (other_typo.replace('roles = ["reviewer"]', 'roles = ["agent"]'), Unauthenticated),
            (sound.replace('roles = ["reviewer"]', "roles = []"), Unauthenticated),
            (sound.replace('roles = ["reviewer"]', 'roles = ["agent"'), Unauthenticated),
            (sound.replace('roles = ["reviewer"]', 'roles = ["agent"]') + "\n[nonsense", Unauthenticated),
            ("typo = 1\n" + sound.replace('roles = ["reviewer"]', 'roles = ["agent"]'), Forbidden),
        ]:
            gate.config.write_text(text)
            eventually(lambda error=error: refused(lambda: gate.reviewer.reject("g")) is error)
            assert gate.agent.list() == []
            assert refused(gate.adapter.list) is (Unauthenticated if "nmae" in text else None)
            gate.config.write_text(sound)
            eventually(lambda: refused(lambda: gate.reviewer.reject("g")) is NotFound)


def test_a_mended_entry_works_again_beside_a_syntax_error():
    with LocalGate() as gate:
        broken = "nonsense\n" + gate.config.read_text()
        gate.config.write_text(broken.replace('roles = ["reviewer"]', "roles = []"))
        eventually(lambda: refused(gate.reviewer.list) is Unauthenticated)
        gate.config.write_text(broken)
        eventually(lambda: refused(gate.reviewer.list) is None)


@pytest.mark.parametrize("spoil", [lambda path: path.write_text(""), lambda path: path.unlink()], ids=["empty", "gone"])
def test_a_file_that_says_nothing_stops_every_token_after_a_moment(monkeypatch, spoil):
    monkeypatch.setattr(directory, "_BLANK_SECONDS", 0.5)
    with ClockedGate() as gate:
        sound = gate.config.read_text()
        spoil(gate.config)
        assert gate.reviewer.list() == []
        eventually(lambda: refused(gate.reviewer.list) is Unauthenticated)
        gate.config.write_text(sound)
        assert gate.reviewer.list() == []
