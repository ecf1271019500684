from sendlatch.testing import LocalGate
from tests.support import eventually


def test_a_doubt_is_logged_for_each_load_and_not_for_a_file_that_fails():
    with LocalGate(config="[tenants.Default]") as gate:
        working = gate.config.read_text()
        gate.config.write_text(working + "\nbad = [")
        eventually(lambda: "configuration not reloaded" in gate.log)
        gate.reviewer.list()  # Answered only after that reload has ended.
        assert gate.log.count("check the configuration") == 1
        gate.config.write_text(working)
        eventually(lambda: gate.log.count("check the configuration") == 2)
