"""OAuth for a mailbox. Authlib and google-auth are loaded only when a token is first needed."""

from sendlatch.adapter.oauth.flows import UnknownUser
from sendlatch.adapter.oauth.settings import OAuth
from sendlatch.adapter.oauth.tokens import Tokens, tokens_for

__all__ = ["OAuth", "Tokens", "UnknownUser", "tokens_for"]
