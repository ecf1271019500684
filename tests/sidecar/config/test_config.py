import re

import pytest

from sendlatch.errors import Invalid
from sendlatch_sidecar.config import doubts, loading, mail, schema, sso
from sendlatch_sidecar.core.terms import Limits, Times
from tests.support import ROOT

CLEAN = '[tenants.default]\ndomains = ["Bücher.example"]\n\n[times]\napproval = "10m"\n'
NOTIFY = "[[tenants.default.notify]]\n"
HOOK = NOTIFY + 'url = "https://a.example"\nsecret_file = "s"\n'
PRINCIPAL = '[[principals]]\nname = "p"\n'


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        (tmp_path / "c.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return loading.load(tmp_path / "c.toml", **flags)

    return load


def test_a_file_saved_on_windows_reads_the_same(load, tmp_path):
    clean = load(CLEAN)
    assert load(CLEAN.replace("\n", "\r\n").encode("utf-8-sig")) == clean
    assert (clean.tenant("default").domains, clean.times.approval) == (["xn--bcher-kva.example"], 600_000_000)
    assert clean.store == f"sqlite:{tmp_path}/sendlatch.db"


def test_spaces_around_an_address_are_left_out(load):
    assert load('web = " 127.0.0.1:8750 "').web == "127.0.0.1:8750"


def test_a_flag_with_a_space_before_its_path_is_refused(load):
    with pytest.raises(Invalid, match="store: has a space"):
        load("", store="sqlite: other.db")


def test_flags_override_the_environment_which_overrides_the_file(load, monkeypatch):
    monkeypatch.setenv("SENDLATCH_TIMES__APPROVAL", "1m")
    monkeypatch.setenv("SENDLATCH_LIMITS__ACTION_BYTES", "1MiB")
    monkeypatch.setenv("SENDLATCH_LISTEN", "127.0.0.1:1")
    loaded = load(CLEAN, listen="127.0.0.1:2")
    assert (loaded.times.approval, loaded.limits.action_bytes, loaded.listen) == (60_000_000, 2**20, "127.0.0.1:2")


@pytest.mark.parametrize(
    ("content", "urls"),
    [
        ("", ["maildir:/trial"]),
        ('[tenants.default.mail]\nactors = "p"', ["maildir:/trial"]),
        ('[tenants.default.mail]\nurl = "smtp://127.0.0.1"', ["smtp://127.0.0.1"]),
        ('[[tenants.other.mail]]\nurl = "smtp://127.0.0.1"', ["smtp://127.0.0.1"]),
    ],
)
def test_the_default_mail_never_stands_in_where_real_mail_is_set_up(load, content, urls):
    loaded = load(f'{content}\n{PRINCIPAL}roles = "agent"', default_mail="maildir:/trial")
    assert [one.url for tenant in loaded.tenants.values() for one in tenant.mail] == urls


@pytest.mark.parametrize(
    ("name", "in_variable"), [("Acme", "ACME"), ("acme-eu", "ACME_EU"), ("acme.eu", "acme.eu"), ("Acme-EU", "ACME-EU")]
)
@pytest.mark.parametrize("table", ['[tenants."{}"]', PRINCIPAL + 'roles = "agent"\ntenants = "{}"'])
def test_a_variable_reaches_a_tenant_whose_name_it_cannot_spell(load, monkeypatch, name, in_variable, table):
    monkeypatch.setenv(f"SENDLATCH_TENANTS__{in_variable}__DOMAINS", "a.example")
    assert {name: one.domains for name, one in load(table.format(name)).tenants.items()} == {name: ["a.example"]}


@pytest.mark.parametrize(
    ("variables", "flags", "content", "said"),
    [
        ({"LIMITS__PENDING": "many"}, {}, "", "SENDLATCH_LIMITS__PENDING: limits.pending: "),
        ({"LIMITS__PENDIGN": "5"}, {}, "", "SENDLATCH_LIMITS__PENDIGN: limits.pendign: "),
        ({"LIMITS": "5"}, {}, "", "SENDLATCH_LIMITS: limits: must be a table"),
        ({"LISTEN": "0.0.0.0:1"}, {}, "", "SENDLATCH_LISTEN: listen: TCP beyond"),
        ({"TENANTS__A_B__DOMAINS": "a.example,?"}, {}, "[tenants.a-b]", "SENDLATCH_TENANTS__A_B__DOMAINS: tenants"),
        ({"WEB": "off"}, {"web": "8750"}, "", "--web: web: "),
        ({"LIMITS__PENDING": "5"}, {}, "[limits]\nrecipients = 'x'", "FILE: limits.recipients: "),
        ({"TENANTS__A__MAIL__URL": "smtpx://a"}, {}, "", "FILE with SENDLATCH_TENANTS__A__MAIL__URL: tenants.a.mail"),
        ({"TLS__CERT": "c.pem"}, {}, "", "FILE with SENDLATCH_TLS__CERT: tls.key: "),
        ({}, {"mail": "smtp//a"}, PRINCIPAL + 'roles = "agent"', "--mail: tenants.default.mail.url: must start"),
        ({}, {"mail": "maildir:"}, PRINCIPAL + 'roles = "agent"', "--mail: tenants.default.mail.url: "),
    ],
)
def test_an_error_names_where_the_value_came_from(load, monkeypatch, tmp_path, variables, flags, content, said):
    for name, value in variables.items():
        monkeypatch.setenv(f"SENDLATCH_{name}", value)
    with pytest.raises(Invalid) as caught:
        load(content, **flags)
    assert str(caught.value).replace(str(tmp_path / "c.toml"), "FILE").startswith(said)


@pytest.mark.parametrize(
    ("name", "meant"),
    [("STOR", "STORE"), ("LIMITS_PENDING", "LIMITS__PENDING"), ("TIME__APPROVAL", "TIMES__APPROVAL")]
    + [(name, "") for name in ("STORE", "TARGET", "TOKEN_FILE", "TLS_CERT", "MAIL_PASSWORD", "CONFIG", "WEB_PORT")],
)
def test_a_misspelt_variable_is_pointed_out(load, monkeypatch, name, meant):
    monkeypatch.setenv(f"SENDLATCH_{name}", "sqlite:a.db")
    expected = [(f"SENDLATCH_{name}", f"It has no effect. Did you mean SENDLATCH_{meant}?")] if meant else []
    assert list(doubts.about(load(""))) == expected


def test_a_variable_that_fits_two_tenants_is_refused(load, monkeypatch):
    monkeypatch.setenv("SENDLATCH_TENANTS__A_B__DOMAINS", "a.example")
    with pytest.raises(Invalid, match="A-b or a-b"):
        load("[tenants.a-b]\n[tenants.A-b]")
    assert load("[tenants.a-b]\n[tenants.a_b]").tenant("a_b").domains == ["a.example"]


def test_a_public_provider_is_not_taken_for_the_tenants_own_domain(load):
    senders = ["*@Gmail.com", "*@outlook.com", "*@acme.example", "*@web.de", "*@pm.me", "*@me.io"]
    loaded = load(f"[tenants.default.mail]\nsenders = {senders}")
    assert loaded.tenant("default").own_domains == ["acme.example", "me.io"]


def test_retention_can_be_off(load):
    assert load('retention = "off"').retention is None


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ("retention = 30", "retention"),
        ('retention = "6M"', "retention"),
        ("[tenants.Default]", "tenants.Default"),
        ('[tenants.default.mail]\nsenders = "Bot <bot@acme.example>"', "tenants.default.mail[0].senders"),
        ("[tenants.default.mail]\nsenders = '\"Bot\" <bot@acme.example>'", "tenants.default.mail[0].senders"),
        ("[tenants.default.mail]\nsenders = '\"the bot\"@acme.example'", ""),
        ('[tenants.default.mail]\nsenders = "a@x.example;b@x.example"', "tenants.default.mail[0].senders"),
        ('[tenants.default.mail]\nurl = "smtp://[::1]"\npassword_file = "p"', "tenants.default.mail[0].password_file"),
        ('[tenants.default.mail]\nurl = "smtp://bot@[::1]"\npassword_file = "p"', ""),
        ('[tenants.default.mail]\nurl = "resend:"\nsenders = "a@x.example"\npassword_file = "p"', ""),
        ('retention = "30d"\n[tenants.default.mail]\nsenders = "*@x.example"\n' + PRINCIPAL + 'roles = "reviewer"', ""),
    ],
)
def test_a_valid_setting_that_is_probably_a_slip_is_pointed_out(load, content, key):
    found = doubts.about(load(content + '\n[[principals]]\nname = "agent"\nroles = "agent"'))
    assert [place for place, _ in found] == ([key] if key else [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('lisen = "x"', "lisen: there is no such key here. Did you mean listen"),
        ("[limits]\nrecipient = 5", "limits.recipient: .*recipients"),
        ('[times]\nweb = "off"', "another table"),
        ('[times]\nlease = "soon"', "times.lease: .*15m"),
        ('store = "sqlite: sendlatch.db"', "store: has a space after sqlite:"),
        ('listen = "unix:\\ts.sock"', "listen: has a space after unix:"),
        ('[tenants.default.mail]\nurl = "maildir: outbox"', "url: has a space after maildir:"),
        ("[audit]\nkey = false", 'audit.key: .*"off"'),
        ("smtp = 25", "smtp: .*127.0.0.1:2587"),
        ("retention = false", 'retention: .*"off"'),
        ("[limits]\npending = true", "limits.pending: must be a number"),
        ("[limits]\naction_bytes = true", "limits.action_bytes: must be a number"),
        ("[tenants.default.mail]\nconnections = true", "connections: must be a number"),
        ('store = "sqlite:// a.db"', "store: has a space after sqlite:"),
        ('[audit]\ncheckpoints = " c.jws"', "audit.checkpoints: has a space at one end"),
        ('policy = "policy.toml "', "policy: has a space at one end"),
        ('tenants = "x"', "tenants: must be a table"),
        ("policy = true", "policy: must be a path, in quotes"),
        ('tls = "yes"', "tls: must be a table"),
        ("socket_mode = 660", "socket_mode: must be text, in quotes"),
        ("listen = unix:x", "not valid TOML.*line 1"),
        ('web =\xa0"off"', "non-breaking"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ('listen = "0.0.0.0:7000"', "needs a .tls"),
        (f'listen = "unix:/{"x" * 120}"', "socket's path"),
        ('store = "sqlite::memory:"', "needs a path"),
        ('web = "0.0.0.0:80"', "public_url"),
        ('public_url = "http://review.example"', "https"),
        ('[tenants.default.mail]\nurl = "smtp://mail.example"', "needs senders"),
        (PRINCIPAL + 'roles = ["agent", "reviewer"]', "'p'.*no other role"),
        (PRINCIPAL + 'roles = ["agent"]\ntenants = ["a", "b"]', "only a reviewer"),
        (PRINCIPAL + 'roles = ["agent"]\ntokens = ["sl_secret"]', "sha256"),
        ((PRINCIPAL + 'roles = ["agent"]\n') * 2, "twice"),
        ('[principals]\nname = "p"', "principals: .*double brackets"),
        ('[tenants.default.notify]\nformat = "slack-app"', "notify: .*double brackets"),
        (NOTIFY + 'format = "slack-app"\nbot_token_file = "xoxb-1-sl_secret"', "bot_token_file: is the path"),
        (NOTIFY + 'format = "slack-app"\napp_token_file = "xapp-1-sl_secret"', "app_token_file: is the path"),
        (NOTIFY + 'format = "slack"\nurl_file = "https://a.example/sl_secret"', "url_file: is the path"),
        (HOOK.replace('"s"', f'"whsec_{"sl_secret" * 4}="'), "secret_file: is the path"),
        (NOTIFY + 'url_file = "slack.url"', 'secret_file.*format = "slack"'),
        (HOOK.replace("a.example", "hooks.slack.com/services/sl_secret"), 'needs format = "slack"'),
        (HOOK + 'url_file = "u"', "both url and url_file"),
        (HOOK + "actors = []", "actors: must not be empty"),
        (HOOK + "remind = 4", 'would be seconds.*"4h"'),
        (HOOK + "remind = false", 'or write "off"'),
        ("[times]\nafter_restore = 72", 'would be seconds.*"72s" or "72h"'),
        (PRINCIPAL + 'roles = "reviewer"\nactors = []', "actors is empty"),
        ('store = "sqlite:///:memory:"', "needs a path"),
    ],
)
def test_a_mistake_is_named(load, content, cause):
    with pytest.raises(Invalid, match=cause) as caught:
        load(content)
    assert "sl_secret" not in str(caught.value)


def test_an_endpoint_whose_tenant_or_actors_fit_no_agent_is_found(load):
    endpoints = HOOK + HOOK + 'actors = ["P*"]\n' + HOOK + 'actors = ["p*"]\n' + HOOK.replace("default", "defualt")
    found = [key for key, _ in doubts.about(load(endpoints + PRINCIPAL + 'roles = ["agent"]')) if "notify" in key]
    assert found == ["tenants.default.notify[1]", "tenants.defualt.notify[0]"]


def test_every_key_is_documented():
    documented = set(
        re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", (ROOT / "docs/configuration.md").read_text())))
    )
    models = [
        schema.Config,
        schema.PrincipalConfig,
        schema.Tenant,
        mail.Mail,
        mail.OAuth,
        schema.Endpoint,
        schema.Tls,
        sso.Sso,
        sso.Access,
        schema.Audit,
    ]
    assert {key for model in (*models, Times, Limits) for key in model.model_fields} - documented == set()
