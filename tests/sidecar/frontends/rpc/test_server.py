import json
import re
import signal
import stat
import urllib.request
from pathlib import Path

import pytest
import yaml

from sendlatch import Client
from sendlatch.errors import Unavailable
from sendlatch.testing import LocalGate, free_port
from tests.support import ROOT, approved, cli, denial, email
from tests.support.tls import write_certificates


def test_a_second_sidecar_on_the_same_socket_refuses_to_start(gate):
    assert "Another sidecar is serving" in cli("serve", "--config", gate.config, status=1)
    assert cli("health", gate=gate) == "SERVING\n"
    assert stat.S_IMODE(Path(gate.target.removeprefix("unix:")).stat().st_mode) == 0o660
    assert stat.S_IMODE((gate.folder / "sendlatch.db").stat().st_mode) == 0o600


def test_a_second_sidecar_on_the_same_port_refuses_to_start():
    target = f"127.0.0.1:{free_port()}"
    with LocalGate(env={"SENDLATCH_LISTEN": target}) as gate:
        assert "in use" in cli("serve", "--config", gate.config, "--listen", target, status=1)
        assert Client(target, gate.tokens["agent"]).list() == []


@pytest.mark.slow
@pytest.mark.unforked  # A forked process skips the interpreter's own shutdown.
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_it_stops_cleanly_and_logs_json(how):
    with LocalGate(web=True) as gate:
        approved(gate)
        gate.stop(how)
        said = [json.loads(line)["event"] for line in gate.log.splitlines() if line.startswith("{")]
        assert gate.process.returncode == 0 and "Traceback" not in gate.log
        assert said == ["serving", "requested", "approved", "draining", "checkpoint", "stopped"]
        assert "No answer" in cli("health", gate=gate, status=1)


@pytest.mark.parametrize("mutual", [False, True])
def test_tls_verifies_the_server_and_mutual_tls_the_client(tmp_path, mutual):
    tls = write_certificates(tmp_path, mutual)
    target = f"127.0.0.1:{free_port()}"
    with LocalGate(config=tls, env={"SENDLATCH_LISTEN": target}) as gate:

        def works(**files):
            try:
                return (
                    Client(
                        target, gate.tokens["agent"], timeout=0, **{k: tmp_path / v for k, v in files.items()}
                    ).list()
                    == []
                )
            except Unavailable:
                return False

        assert works(tls_ca="ca", tls_cert="client", tls_key="client-key")
        assert works(tls_ca="ca") == works(tls_ca="ca", tls_cert="other", tls_key="other-key") == (not mutual)
        assert not works() and not works(tls_ca="other-ca", tls_cert="client", tls_key="client-key")


def test_metrics_count_decisions_and_cover_the_example_alerts(smtp):
    address = f"127.0.0.1:{free_port()}"
    with LocalGate(mail=smtp.url, env={"SENDLATCH_METRICS": address}) as gate:
        denial(gate.adapter, gate.agent.request(email()))
        grant = approved(gate)
        gate.adapter.report(gate.adapter.consume(grant.id, grant.action), "uncertain")
        text = urllib.request.urlopen(f"http://{address}/metrics").read().decode()
    samples = {name: float(value) for name, value in re.findall(r"(?m)^(sendlatch_\S+) (\S+)$", text)}
    assert samples['sendlatch_decisions_total{kind="denied",reason="PENDING",tenant="default"}'] == 1
    assert samples['sendlatch_grants{state="UNCERTAIN",tenant="default"}'] == samples["sendlatch_store_up"] == 1
    assert samples['sendlatch_call_seconds_count{method="Consume"}'] == 2
    assert 0 < samples['sendlatch_oldest_pending_seconds{tenant="default"}'] < 60
    rules = yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())["groups"][0]["rules"]
    assert all(name in text for rule in rules for name in re.findall(r"sendlatch_\w+", rule["expr"]))
