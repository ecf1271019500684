"""Tokens are 256 random bits, so a plain hash is enough to keep in their place."""

import hashlib
import secrets


def new_token() -> str:
    return "sl_" + secrets.token_hex(32)


def token_hash(token: str) -> str:
    return "sha256:" + hashlib.sha256(token.encode(errors="replace")).hexdigest()
