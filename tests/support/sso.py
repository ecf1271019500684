"""Single sign-on against npm's oauth2-mock-server, which shares no code with the sidecar."""

import html
import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from sendlatch.testing import free_port
from tests.support import ROOT, program

FOLDER = Path(__file__).with_name("provider")
LEADS = '{ claim = "groups", value = "leads", role = "reviewer" }'
TWO_APPROVALS = '[[rules]]\nname = "two"\nwhen = "true"\neffect = "review"\nquorum = 2\n'


def sso_table(issuer, secret_file, *access, more=""):
    entries = "".join(f"  {entry},\n" for entry in access or [LEADS])
    names = f'issuer = "{issuer}"\nclient_id = "sendlatch"\nclient_secret_file = "{secret_file}"'
    return f"[sso]\n{names}\n{more}\naccess = [\n{entries}]\n"


class Provider:
    def __init__(self, folder, port):
        self.issuer = f"http://localhost:{port}"
        self.script, self.secret_file = folder / "script.json", folder / "client.secret"
        self.secret_file.write_text("a-client-secret\n")
        self.will()

    def table(self, *access, **options):
        return sso_table(self.issuer, self.secret_file, *access, **options)

    def will(self, *, back=(), userinfo=(), answer=None, status=200, forge=None, **claims):
        """Sets the next sign-in. A claim that is None is left out. `back` changes the query of the way back,
        and `answer` replaces that of the token endpoint."""
        claims = {"sub": "ana-1", "name": "Ana Ruiz", "groups": ["staff", "leads"]} | claims
        script = {"back": dict(back), "userinfo": dict(userinfo), "answer": answer, "status": status, "forge": forge}
        self.script.write_text(json.dumps(script | {"claims": claims}))


@contextmanager
def running_provider(folder):
    program("npm")
    subprocess.run(["make", "-s", "tests/support/provider/node_modules/.package-lock.json"], cwd=ROOT, check=True)
    provider = Provider(folder, port := free_port())
    command = [program("node"), FOLDER / "provider.js", str(port), provider.script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield provider
        finally:
            process.kill()


def edit(gate, old, new):
    text = gate.config.read_text()
    assert old in text
    gate.config.write_text(text.replace(old, new))


def hidden(answer):
    found = re.findall(r'type="hidden"[^>]* name="(\w+)" value="([^"]*)"', answer.text)
    return {name: html.unescape(value) for name, value in found}


def words(answer):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", answer.text)).split())


class Visitor(httpx.Client):
    """A browser without a script."""

    def __init__(self, url):
        super().__init__(base_url=url, trust_env=False, follow_redirects=True, verify=False, timeout=60)

    def leave(self, wanted=""):
        """Goes to the provider, and gives the page that it sends the browser back to."""
        return self.get("/login/sso", params={"next": wanted})

    def sign_on(self, wanted="", **fields):
        back = self.leave(wanted)
        return self.post(back.url.path, data=hidden(back) | fields) if "code" in hidden(back) else back

    def sign_out(self):
        self.post("/logout", data={"csrf": hidden(self.get("/me"))["csrf"]})
        assert not self.is_in

    @property
    def is_in(self):
        return self.get("/me").url.path == "/me"

    def approve(self, grant, **fields):
        form = {"csrf": hidden(self.get("/me"))["csrf"], "shown": f"{grant.id}:{grant.fingerprint}:0:{grant.mailbox}"}
        return self.post(f"/grants/{grant.id}", data=form | {"decision": "approve"} | fields)
