"""Turns a press or a filled form into a gate call by the Slack user who made it, and tells them if it did not count."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sendlatch.errors import NotFound, SendlatchError, Unauthenticated
from sendlatch_sidecar.frontends.slack import blocks
from sendlatch_sidecar.frontends.slack.api import Api
from sendlatch_sidecar.frontends.slack.channel import place_of
from sendlatch_sidecar.frontends.slack.connection import Acknowledge
from sendlatch_sidecar.frontends.slack.failure import Failure
from sendlatch_sidecar.gate import Gate, Press, SlackUser
from sendlatch_sidecar.logs import Throttle

# Slack waits three seconds for an envelope's answer, and as long for a form to be opened. This leaves time for those.
_GATE_SECONDS = 1.5
_MAX_REFUSAL_SECONDS = 10
_MAX_REFUSALS_EACH = 3
_MAX_ERROR_CHARACTERS = 150


class Presses:
    def __init__(self, gate: Gate, app: str, bots: Mapping[str, Api]) -> None:
        """`bots` are by channel."""
        self._gate, self._app, self._bots, self._throttle = gate, app, bots, Throttle()
        self._being_told: list[str] = []

    async def handle(self, payload: dict[str, Any], acknowledge: Acknowledge) -> None:
        if payload.get("type") == "view_submission" and payload["view"].get("callback_id") == blocks.REQUEST_CHANGES:
            await self._feedback(payload, acknowledge)
            return
        action = payload["actions"][0] if payload.get("type") == "block_actions" else {}
        if action.get("action_id") in (blocks.APPROVE, blocks.REJECT):
            await self._decide(payload, action, acknowledge)
            return
        await acknowledge(None)
        if action.get("action_id") == blocks.REQUEST_CHANGES:
            await self._ask_for_feedback(payload, payload["container"]["channel_id"], action.get("value", ""))

    async def _decide(self, payload: dict[str, Any], action: dict[str, Any], acknowledge: Acknowledge) -> None:
        """Slack is answered once the decision is stored, so that its maker is warned of one that a crash has lost."""
        channel = payload["container"]["channel_id"]
        press = self._press(action["action_id"], channel, action.get("value", ""))
        deciding = await self._start(payload, press)
        await acknowledge(None)
        await self._tell(payload, channel, await deciding)

    async def _ask_for_feedback(self, payload: dict[str, Any], channel: str, quoted: str) -> None:
        """If the store is slow the form opens anyway, since sending it is checked too."""
        checking = await self._start(payload, self._press("check", channel, quoted))
        checking.cancel()
        if not (refusal := checking.result() if checking.done() else None):
            try:
                await self._bot(channel).open_view(payload["trigger_id"], blocks.feedback_form(f"{channel} {quoted}"))
            except Failure as failure:
                self._throttle.warn("slack form not opened", problem=str(failure))
                refusal = "Slack did not open the form. Press again."
        await self._tell(payload, channel, refusal)

    async def _feedback(self, payload: dict[str, Any], acknowledge: Acknowledge) -> None:
        """A refusal that comes in time goes in the form, where what was typed is not lost."""
        channel, _, quoted = payload["view"]["private_metadata"].partition(" ")
        typed = payload["view"]["state"]["values"][blocks.FEEDBACK][blocks.FEEDBACK]["value"] or ""
        press = self._press(blocks.REQUEST_CHANGES, channel, quoted)._replace(feedback=typed.strip())
        deciding = await self._start(payload, press)
        if deciding.done() and (refusal := deciding.result()):
            await acknowledge(
                {"response_action": "errors", "errors": {blocks.FEEDBACK: refusal[:_MAX_ERROR_CHARACTERS]}}
            )
        else:
            await acknowledge(None)
            await self._tell(payload, channel, await deciding)

    async def _start(self, payload: dict[str, Any], press: Press) -> asyncio.Task[str | None]:
        """Waits for the gate only as long as Slack will. The task gives the refusal, if there is one."""
        task = asyncio.create_task(self._refusal(payload, press))
        await asyncio.wait([task], timeout=_GATE_SECONDS)
        return task

    async def _refusal(self, payload: dict[str, Any], press: Press) -> str | None:
        # The user's own team, which in a shared channel need not be the app's.
        user = SlackUser(f"{payload['user'].get('team_id', '')}/{payload['user']['id']}")
        try:
            await self._gate.press(user, press)
        except Unauthenticated as error:
            return f"You are not a reviewer here. {error}"
        except NotFound:
            return "This email is not among those that you review, or is no longer known."
        except SendlatchError as error:
            return str(error)
        return None

    async def _tell(self, payload: dict[str, Any], channel: str, refusal: str | None) -> None:
        user = payload["user"]["id"]
        # Someone who presses without end must not build up a queue, or crowd out the answers to others.
        if not refusal or self._being_told.count(user) >= _MAX_REFUSALS_EACH:
            return
        self._being_told.append(user)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_MAX_REFUSAL_SECONDS):
                    await self._post_refusal(channel, user, refusal)
        finally:
            self._being_told.remove(user)

    async def _post_refusal(self, channel: str, user: str, refusal: str) -> None:
        while True:
            try:
                return await self._bot(channel).post_privately(channel, user, **blocks.answer(refusal))
            except Failure as failure:
                if failure.code != "ratelimited":
                    return self._throttle.warn("slack refusal not told", problem=str(failure))

    def _bot(self, channel: str) -> Api:
        """The message may be another sidecar's, in a channel that this one does not have."""
        return self._bots.get(channel) or next(iter(self._bots.values()))

    def _press(self, decision: Any, channel: str, quoted: str) -> Press:
        grant_id, fingerprint, digest, *_ = [*quoted.split(), "", "", ""]
        return Press(decision, place_of(self._app, channel), grant_id, fingerprint, digest)
