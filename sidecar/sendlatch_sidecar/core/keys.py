"""Names the entries by which a request's key finds its grant, and those that count an actor's requests."""

import hashlib

KEY_PREFIX = "key:"


def key_entry(actor: str, key: str) -> str:
    return key and f"{KEY_PREFIX}{actor}:{key}"


def merged_entry(key: str) -> str:
    """Names the grant that this key's entry was bound to, if another request had made it."""
    return f"merged:{key}"


def erased_entry(name: str) -> str:
    """Stands in for either once its grant is erased, since an agent may make a key of an address or a subject."""
    return name and f"erased-key:{hashlib.sha256(name.encode()).hexdigest()}"


def pending_entry(actor: str) -> str:
    return f"pending:{actor}"


def stored_entry(actor: str) -> str:
    return f"stored:{actor}"
