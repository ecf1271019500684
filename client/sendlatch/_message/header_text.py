"""A header's value as text: unfolded, and with its encoded words read."""

import email.errors
import email.policy
import re

from sendlatch.errors import Invalid

# Mail programs put these labels on text in a larger character set.
SUPERSETS = {
    "us-ascii": "utf-8",
    "x-unknown": "utf-8",
    "unknown-8bit": "utf-8",
    "iso-8859-1": "cp1252",
    "gb2312": "gb18030",
    "ks_c_5601-1987": "cp949",
    "shift_jis": "cp932",
    "windows-874": "cp874",
}
ENCODED_WORD = r"=\?[^?\s]+\?[bBqQ]\?[^?\s]*\?="
_MAX_ENCODED_CHARACTERS = 32_768


def unfolded(name: str, raw: str) -> str:
    raw = re.sub(r"=\?([\w-]+)\?(?=[bBqQ]\?)", lambda m: f"=?{SUPERSETS.get(m[1].lower(), m[1])}?", raw)
    try:
        return re.sub(r"\r?\n", "", raw).strip(" \t").encode("ascii", "surrogateescape").decode()
    except UnicodeDecodeError:
        raise Invalid(f"The {name} header is not UTF-8. Save the message as UTF-8.") from None


def decoded(name: str, value: str) -> str:
    if "=?" not in value:
        return value
    if len(value) > _MAX_ENCODED_CHARACTERS:
        raise Invalid(f"The {name} header has encoded words, and more than {_MAX_ENCODED_CHARACTERS} characters.")
    return require_decoded(name, str(email.policy.default.header_factory("Subject", value)), value)


def require_decoded(name: str, text: str, source: str = "") -> str:
    if re.search("[\ufffd\ud800-\udfff]", text) and "\ufffd" not in source:
        raise Invalid(f"The {name} header is not valid in the character set that it names.")
    return text
