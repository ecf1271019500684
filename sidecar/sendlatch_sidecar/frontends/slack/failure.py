"""What a call to Slack that did not work means: whether it may have been done, and what someone should do about it."""

from pathlib import Path

# After these, Slack may have done what was asked.
_IN_DOUBT = ("internal_error", "fatal_error", "request_timeout", "service_unavailable")
# As from a proxy that lets only some methods through.
_TURNED_AWAY = (403, 404, 405)
_ADVICE = {
    "not_in_channel": "Invite the app to the channel, with /invite.",
    "channel_not_found": "Check the channel's ID. If it is private, invite the app to it, with /invite.",
    "is_archived": "Unarchive the channel, or configure another.",
    "restricted_action": "Let the app post in the channel, in the channel's settings.",
    "missing_scope": "Give the app the scopes in docs/slack.md, and install it again.",
} | dict.fromkeys(
    ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "not_allowed_token_type"),
    "Put a working token in {file}. That needs no restart.",
)


class Failure(Exception):
    """A call that did not work. Its text is safe to log."""

    #: Slack refused it for a reason that is not known here, which need not hold for another message.
    may_be_the_message = False

    def __init__(self, method: str, code: str, advice: str = "", *, in_doubt: bool = False) -> None:
        super().__init__(f"{method}: {code}. {advice or 'It is tried again. Check that Slack can be reached.'}")
        self.code, self.in_doubt = code, in_doubt
        #: Whether it will go on failing until someone acts.
        self.lasting = bool(advice)


def failure_in(method: str, error: str, status: int, token_file: Path) -> Failure:
    """`error` is Slack's name for it, if the answer had one."""
    advice = _ADVICE.get(error, "").format(file=token_file)
    in_doubt = error in _IN_DOUBT if error else status not in _TURNED_AWAY
    failure = Failure(method, error or f"status {status}", advice, in_doubt=in_doubt)
    failure.may_be_the_message = not (advice or in_doubt)
    return failure
