"""Where a tenant's notifications go, and which ones."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from sendlatch._wire.connection import is_in_the_clear
from sendlatch_sidecar.config.fields import ActorPattern, File, OneOrMore, matching
from sendlatch_sidecar.core.principal import EVERY_ACTOR, Actors, joined
from sendlatch_sidecar.core.spans import SECOND, parse_long_span
from sendlatch_sidecar.core.terms import Section, Span

SLACK_API = "https://slack.com/api/"
_FOR_APPS = {"channel", "bot_token_file", "app_token_file", "api_url"}
_FOR_HOOKS = {"url", "url_file", "secret_file"}
OUTCOMES = ("approved", "rejected", "changes_requested", "edited", "sent", "failed", "uncertain", "revoked", "expired")
FOR_REVIEWERS = ("attention", "quorum", "mailbox")


def _reminder_span(value: object) -> int | None:
    if value == "off":
        return None
    try:
        span = parse_long_span(value)
    except ValueError as error:
        raise ValueError(f'{error}, or write "off"') from None
    if span < SECOND // 10:
        raise ValueError('must be at least "100ms", or "off"')
    return span


class Endpoint(Section):
    format: Literal["webhook", "slack", "slack-app"] = "webhook"
    url: str = ""
    url_file: File | None = None
    secret_file: File | None = None
    #: A burst ends after this long without news.
    gather: Span = 2 * SECOND
    remind: Annotated[int | None, BeforeValidator(_reminder_span)] = None
    actors: Annotated[list[ActorPattern], OneOrMore, Field(min_length=1)] = Field(default=list(EVERY_ACTOR))
    events: Annotated[list[str], OneOrMore] = Field(default=sorted(FOR_REVIEWERS))
    channel: Annotated[str, matching("[CG][A-Z0-9]+", 'its ID, such as "C024BE91L", which ends its link')] = ""
    bot_token_file: File = Field(default=Path("slack-bot.token"), validate_default=True)
    app_token_file: File = Field(default=Path("slack-app.token"), validate_default=True)
    api_url: Annotated[str, matching(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", "a URL with no query")] = SLACK_API

    @model_validator(mode="before")
    @classmethod
    def _reminds_people(cls, data: Any) -> Any:
        """A program could take a reminder for a new request, so a webhook gets none unasked."""
        is_for_people = isinstance(data, dict) and data.get("format", "webhook") != "webhook"
        return {"remind": "4h", **data} if is_for_people else data

    @field_validator("events")
    @classmethod
    def _are_known(cls, names: list[str]) -> list[str]:
        known = (*FOR_REVIEWERS, "outcomes", *OUTCOMES)
        for name in names:
            if name not in known:
                raise ValueError(f"{name!r} is not one of {', '.join(known)}")
        return sorted({one for name in names for one in (OUTCOMES if name == "outcomes" else [name])})

    @field_validator("api_url")
    @classmethod
    def _is_safe_for_tokens(cls, url: str) -> str:
        if is_in_the_clear(url):
            raise ValueError("must be https://, except on loopback")
        return url

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if misplaced := self.model_fields_set & (_FOR_HOOKS if self.format == "slack-app" else _FOR_APPS):
            fits = "not for" if self.format == "slack-app" else "only for"
            raise ValueError(f'{min(misplaced)} is {fits} format = "slack-app"')
        if self.format != "slack-app" and bool(self.url) == bool(self.url_file):
            raise ValueError("has both url and url_file. Keep one" if self.url else "needs one of url and url_file")
        if self.format == "webhook" and not self.secret_file:
            raise ValueError(
                'a webhook is signed, so it needs secret_file. For a URL of Slack\'s, set format = "slack"'
            )
        if self.format == "webhook" and self.url.startswith("https://hooks.slack.com/services/"):
            raise ValueError('the url is an incoming webhook of Slack, so it needs format = "slack"')
        if self.format != "webhook" and self.outcomes:
            raise ValueError(f"only a webhook is told of outcomes. Slack's events are {', '.join(FOR_REVIEWERS)}")
        if self.format != "slack-app" and not (self.events or self.remind):
            raise ValueError("would be told nothing, since it has no events and no remind")
        return self

    @property
    def outcomes(self) -> frozenset[str]:
        return frozenset(self.events).intersection(OUTCOMES)

    @property
    def actor_patterns(self) -> Actors:
        return joined([tuple(self.actors)])
