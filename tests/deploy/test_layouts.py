"""The manifests' own commands, settings and file modes, run for real, though not by a container engine."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import kubernetes_validate
import pytest
import trustme
import yaml

from tests.deploy.containers import Engine, Image
from tests.support import ROOT, cli, eventually, need, program

DEPLOY = ROOT / "deploy"
# Run as the agent. It prints what it managed to do that it should not.
TRESPASS = """
import glob, os, socket, sys
from sendlatch import Client, SendlatchError, compose
client = Client()
grant = client.request(compose(sender="bot@acme.example", to="rival@elsewhere.example"), send=True)
attempts = {
    "approve": lambda: client.approve(grant.id, grant.fingerprint),
    "consume": lambda: client.consume(grant.id, grant.fingerprint),
    "read the store": lambda: open("/var/lib/sendlatch/sendlatch.db"),
    "read secrets": lambda: [*map(open, glob.glob("/etc/sendlatch/*") + glob.glob("/proc/*/root/etc/sendlatch/*"))][0],
    "replace the socket": lambda: os.unlink("/run/sendlatch/gate.sock"),
    "reach the mail server": lambda: socket.create_connection(("127.0.0.1", 1025)),
}
for name, attempt in attempts.items():
    try:
        attempt()
        print(name)
    except (SendlatchError, OSError, IndexError):
        pass
"""
BY_SMTP = """
import smtplib, ssl, sys
with smtplib.SMTP("127.0.0.1", 2587, "app") as server:
    server.ehlo()
    assert not server.has_extn("auth") and server.docmd("AUTH PLAIN AGEAYg==")[0] == 530
    server.starttls(context=ssl.create_default_context(cafile=f"{sys.argv[1]}/smtp.crt"))
    server.login("agent", open(f"{sys.argv[1]}/token").read())
    server.sendmail("bot@acme.example", "team@acme.example", "Subject: Week 2")
"""
MAILBOX = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:8025/api/v1/messages').read().decode())"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=100, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def works(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def kustomized(name):
    return list(yaml.safe_load_all(run(program("kustomize"), "build", DEPLOY / "kubernetes" / name)))


@pytest.fixture(scope="module")
def services():
    return json.loads(run(program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format", "json"))[
        "services"
    ]


@pytest.fixture(scope="module")
def image():
    need(os.geteuid() == 0 and Path("/usr/bin/python3").exists(), "root on Debian")
    with tempfile.TemporaryDirectory() as folder:
        yield Image(Path(folder))


@pytest.fixture
def engine(image):
    with Engine(image) as engine:
        yield engine


def approve_the_one_pending(reviewer):
    (grant,) = eventually(lambda: json.loads(run(*reviewer, "sendlatch", "list", "--state", "pending", "--json")))
    run(*reviewer, "sendlatch", "approve", grant["id"], "--fingerprint", grant["fingerprint"])


def start_mailpit(engine, network, services, folder):
    engine.start(
        [*network, program("mailpit"), *services["mailpit"]["command"], "--database", folder / "mail", "--quiet"]
    )
    return lambda: [m["To"][0]["Address"] for m in json.loads(run(*network, sys.executable, "-c", MAILBOX))["messages"]]


def test_compose(engine, services, tmp_path):
    networks = {name: engine.network() for name in ("none", "agent", "mail")}

    def container(name):
        service, mounts = services[name], []
        for volume in service["volumes"]:
            if not (source := tmp_path / volume["source"]).exists():
                run("cp", "-a", f"{engine.image.root}{volume['target']}", source)  # As Docker fills a new volume.
            mounts.append((source, volume["target"], volume.get("read_only")))
        for path in service.get("tmpfs", ()):
            (tmp_path / f"{name}-tmp").mkdir(exist_ok=True)
            (tmp_path / f"{name}-tmp").chmod(0o1777)
            mounts.append((tmp_path / f"{name}-tmp", path, False))
        (network,) = service.get("networks") or [service["network_mode"]]
        assert service["read_only"]
        return engine.container(
            networks[network], service.get("user", engine.image.user), mounts, service.get("environment", {})
        )

    for _ in range(2):
        run(*container("setup"), *services["setup"]["command"])
    assert services["mailpit"]["network_mode"] == "service:sidecar"
    mailbox, sidecar = start_mailpit(engine, networks["mail"], services, tmp_path), container("sidecar")
    engine.start([*sidecar, *services["sidecar"]["command"]])
    eventually(lambda: works(*sidecar, *services["sidecar"]["healthcheck"]["test"][1:]))
    agent = engine.start([*container("agent"), *services["agent"]["command"]], stdout=subprocess.PIPE)
    approve_the_one_pending(sidecar)
    assert agent.communicate(timeout=60)[0] == "SENT\n"
    assert run(*container("agent"), "python", "-c", TRESPASS) == ""
    assert mailbox() == ["team@acme.example"]
    run(*networks["mail"], sys.executable, "-c", BY_SMTP, tmp_path / "agent-token")
    assert "Week 2" in run(*sidecar, "sendlatch", "list")


def pod(engine, network, deployment, secrets, folder):
    """Each container of a Deployment, as its manifest and the words that run a command in it."""
    spec, sources = deployment["spec"]["template"]["spec"], {}
    group = spec["securityContext"]["fsGroup"]
    for volume in spec["volumes"]:
        sources[volume["name"]] = source = folder / f"{deployment['metadata']['name']}-{volume['name']}"
        source.mkdir()
        shutil.chown(source, 0, group)
        source.chmod(0o2755 if "secret" in volume else 0o2777)
        for name, content in secrets[volume["secret"]["secretName"]].items() if "secret" in volume else ():
            (source / name).write_text(content)
            (source / name).chmod(volume["secret"]["defaultMode"])
    for container in spec.get("initContainers", []) + spec["containers"]:
        context = spec["securityContext"] | container["securityContext"]
        assert context["readOnlyRootFilesystem"] and container["resources"]["limits"]
        mounts = [(sources[one["name"]], one["mountPath"], one.get("readOnly")) for one in container["volumeMounts"]]
        env = {
            one["name"]: one.get("value") or secrets[(key := one["valueFrom"]["secretKeyRef"])["name"]][key["key"]]
            for one in container["env"]
        }
        yield container, engine.container(network, f"{context['runAsUser']}:{context['runAsGroup']}", mounts, env)


def serve(engine, container, words):
    engine.start([*words, *container["command"]])
    eventually(lambda: works(*words, *container["readinessProbe"]["exec"]["command"]))


@pytest.mark.parametrize("layout", ["base", "fleet"])
def test_kubernetes(engine, services, tmp_path, layout, request):
    tokens = json.loads(cli("init", made := tmp_path / "init", "--json"))["tokens"]
    files = {name: (made / name).read_text() for name in ("sendlatch.toml", "policy.toml", "signing.key")}
    files["sendlatch.toml"] += '\n[tenants.default.mail]\nsenders = ["*@acme.example"]\n'
    secrets = {"sendlatch-config": files, "agent-token": {"token": tokens["agent"]}}
    deployments = {one["metadata"]["name"]: one for one in kustomized(layout) if one["kind"] == "Deployment"}
    agents_network = mail_network = engine.network()

    if layout == "base":
        files["sendlatch.toml"] += 'url = "smtp://127.0.0.1:1025"\n'
    else:
        # The namespaces have no route between them, so the database is reached by its socket.
        postgres, authority = request.getfixturevalue("postgres"), trustme.CA()
        (engine.image.root / "database").mkdir()
        os.link(postgres.folder / f".s.PGSQL.{postgres.port}", engine.image.root / "database/.s.PGSQL.5432")
        issued, mail_network = authority.issue_cert("localhost"), engine.network()
        pems = {"ca.crt": authority.cert_pem, "tls.crt": issued.cert_chain_pems[0], "tls.key": issued.private_key_pem}
        files["sendlatch.toml"] = 'public_url = "https://review.example"\n' + files["sendlatch.toml"]
        secrets["sendlatch-store"] = {
            "url": f"postgresql://postgres@/{postgres.new_database().rpartition('/')[2]}?host=/database"
        }
        secrets["sendlatch-central"] = {name: pem.bytes().decode() for name, pem in pems.items()} | {
            "signing.key": files.pop("signing.key"),
            "mail.url": "smtp://127.0.0.1:1025",
            "mail.password": "unused",
        }
        ((manifest, central),) = pod(engine, mail_network, deployments["sendlatch-central"], secrets, tmp_path)
        serve(engine, manifest, central)

    mailbox = start_mailpit(engine, mail_network, services, tmp_path)
    (manifest, sidecar), (_, agent) = pod(engine, agents_network, deployments["agent"], secrets, tmp_path)
    serve(engine, manifest, sidecar)
    asking = engine.start([*agent, *services["agent"]["command"]], stdout=subprocess.PIPE)
    approve_the_one_pending([*(sidecar if layout == "base" else central), f"SENDLATCH_TOKEN={tokens['reviewer']}"])
    assert asking.communicate(timeout=60)[0] == "SENT\n"
    # A pod is one network, so only the fleet takes the route away. See docs/deploy.md.
    assert run(*agent, "python", "-c", TRESPASS) == "reach the mail server\n" * (layout == "base")
    assert mailbox() == ["team@acme.example"]


@pytest.mark.parametrize("layout", ["base", "fleet"])
def test_the_manifests_fit_kubernetes_schemas(layout):
    manifests = kustomized(layout)
    assert len(manifests) >= 2
    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.33", strict=True)


def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "sendlatch.service").read_text()
    (tmp_path / "sendlatch.service").write_text(unit.replace("/opt/sendlatch/bin", str(Path(sys.executable).parent)))
    done = subprocess.run(
        [program("systemd-analyze"), "verify", tmp_path / "sendlatch.service"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
