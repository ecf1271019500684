import re
import sys

import pytest
import yaml

from sendlatch.errors import Invalid, NotConfigured
from sendlatch_sidecar import app
from sendlatch_sidecar.config import loading
from tests.support import ROOT
from tests.support.inprocess import asynchronous, bare_gate
from tests.support.slack import APP_TOKEN, BOT_TOKEN, person

APP = '[[tenants.default.notify]]\nformat = "slack-app"\napi_url = "http://127.0.0.1:1/"\n'
CHANNEL = APP + 'channel = "C1"\n'


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (person("ana") + person("ben").replace("UBEN", "UANA"), "two of them are the Slack user T0ACME/UANA"),
        (person("bot", "agent"), "not for an agent"),
        (person("ana").replace("T0ACME/", ""), "TEAM_ID/USER_ID"),
        (APP + 'channel = "#approvals"', "its ID"),
        (CHANNEL.replace("127.0.0.1:1", "slack.example"), "must be https"),
        (CHANNEL + 'url = "https://hooks.example/x"', "url is not for"),
        ('[[tenants.default.notify]]\nformat = "slack"\nchannel = "C1"', "channel is only for"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, problem):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(Invalid, match=problem):
        loading.load(tmp_path / "c.toml")


def test_a_channel_may_have_its_emails_and_no_notices(tmp_path):
    (tmp_path / "c.toml").write_text(CHANNEL + 'events = []\nremind = "off"')
    assert loading.load(tmp_path / "c.toml").tenant("default").notify[0].events == []


@pytest.mark.slow
@asynchronous
async def test_a_sidecar_that_could_not_serve_slack_says_why_before_it_starts(tmp_path, monkeypatch):
    async def refusal(text, bot=BOT_TOKEN):
        (tmp_path / "slack-bot.token").write_text(bot)
        (tmp_path / "c.toml").write_text(text)
        with pytest.raises(NotConfigured) as caught:
            await app._slack(loading.load(tmp_path / "c.toml"), bare.gate)
        return str(caught.value)

    async with bare_gate(tmp_path) as bare:
        _, channel, bot, app_level = (await refusal(APP, bot="")).splitlines()
        assert 'channel = "C024BE91L"' in channel and "slack-bot.token" in bot and "slack-app.token" in app_level
        (tmp_path / "slack-app.token").write_text(APP_TOKEN)
        assert "needs its channel" in await refusal(APP)
        assert "C1 is there twice" in await refusal(CHANNEL + CHANNEL)
        assert "starts with xoxb-" in (said := await refusal(CHANNEL, bot=APP_TOKEN)) and APP_TOKEN not in said
        for name in [name for name in sys.modules if name.startswith("sendlatch_sidecar.frontends.slack.")]:
            monkeypatch.delitem(sys.modules, name)
        monkeypatch.setitem(sys.modules, "aiohttp", None)
        assert "needs the 'slack' extra" in await refusal(CHANNEL)


def test_the_recipe_loads_and_its_manifest_turns_on_what_is_used(tmp_path):
    found = dict(reversed(re.findall(r"(?s)```(\w+)\n(.*?)```", (ROOT / "docs/slack.md").read_text())))
    (tmp_path / "c.toml").write_text(found["toml"])
    config, manifest = loading.load(tmp_path / "c.toml"), yaml.safe_load(found["yaml"])
    assert config.tenant("default").notify[0].channel and config.principals[0].slack
    assert manifest["settings"]["socket_mode_enabled"] and manifest["settings"]["interactivity"]["is_enabled"]
