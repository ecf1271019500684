import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.fuzz.targets import TARGETS
from tests.support import ROOT, need


@pytest.mark.parametrize("target", TARGETS)
def test_a_short_fuzz_run_ends_in_no_crash(target, tmp_path):
    need(find_spec("atheris"), "atheris")
    command = [sys.executable, "-m", "tests.fuzz", target, "--seconds=10", "--seed=1", f"--folder={tmp_path}"]
    # A direct child would inherit this process's peak memory, which libFuzzer would count against its limit.
    done = subprocess.run(["timeout", "300", *command], cwd=ROOT, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]
    assert int(re.search(r"number_of_executed_units: (\d+)", done.stderr)[1]) > len(list(TARGETS[target][1]()))
