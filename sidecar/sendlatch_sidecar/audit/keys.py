"""The signing key, and compact JWS with Ed25519. The public file is a JWK set that keeps every past key."""

import json
import warnings
from pathlib import Path
from typing import Any

from joserfc import jws
from joserfc.errors import JoseError, SecurityWarning
from joserfc.jwk import KeySet, OKPKey

from sendlatch._wire.files import write_whole
from sendlatch.errors import Invalid, NotConfigured
from sendlatch_sidecar.config.tomlfile import read_text

# The newer name for this algorithm, "Ed25519", is not yet known to most JOSE libraries.
_ALGORITHM = "EdDSA"
warnings.filterwarnings("ignore", ".*EdDSA", SecurityWarning)


def public_path(key_path: Path) -> Path:
    return key_path.with_suffix(".pub")


def rotate(key_path: Path) -> str:
    """Makes a new key. The public half is published first, so that nothing is signed that cannot be checked."""
    key = OKPKey.generate_key("Ed25519", auto_kid=True)
    public = public_path(key_path)
    earlier = [known.as_dict(private=False) for known in load_public(public)] if public.exists() else []
    write_whole(public, json.dumps({"keys": [*earlier, key.as_dict(private=False)]}, indent=2) + "\n", 0o644)
    write_whole(key_path, key.as_pem(private=True).decode(), 0o600)
    return key.thumbprint()


def sign(key_path: Path, kind: str, claims: dict[str, Any]) -> str:
    """The key is read each time, so a rotation needs no restart."""
    try:
        key = OKPKey.import_key(key_path.read_bytes())
    except (OSError, ValueError, JoseError) as error:
        raise NotConfigured(f"Cannot use the signing key {key_path} ({type(error).__name__}).") from None
    header = {"alg": _ALGORITHM, "kid": key.thumbprint(), "typ": kind}
    return jws.serialize_compact(header, json.dumps(claims), key, algorithms=[_ALGORITHM])


def load_public(path: Path) -> KeySet:
    text = read_text(path)
    try:
        return KeySet.import_key_set(json.loads(text))
    except (ValueError, KeyError, TypeError, JoseError):
        raise Invalid(f"{path} is not a public key file. `sendlatch init` writes one as signing.pub.") from None


def verify(token: str, keys: KeySet, kind: str) -> dict[str, Any]:
    registry = jws.JWSRegistry(algorithms=[_ALGORITHM])
    registry.max_payload_length = 2**24  # A receipt holds a grant's whole history.
    try:
        signed = jws.deserialize_compact(token.strip(), keys, registry=registry)
    except (ValueError, JoseError):
        raise Invalid(f"The {kind.removeprefix('sendlatch-')} is damaged, or was not signed by these keys.") from None
    if signed.headers().get("typ") != kind:
        raise Invalid(f"Expected a {kind}, and got a {signed.headers().get('typ')}.")
    return dict(json.loads(signed.payload))
