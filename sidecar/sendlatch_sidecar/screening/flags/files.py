"""Flags on attachments."""

import re
from collections.abc import Iterator

from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening.flags.making import DANGER, flag

_EXECUTABLE = re.compile(
    r"(?i)\.(?:exe|com|scr|pif|bat|cmd|msi|msix|dll|cpl|ps1|vbs|vbe|js|jse|wsf|hta|jar|lnk|reg|sh|command"
    r"|apk|app|dmg|iso|chm|docm|xlsm|pptm|xll)[. ]*$"
)
_PROGRAM = re.compile(rb"(?s)\x7fELF|\xcf\xfa\xed\xfe|MZ.{58}..\0\0")


def flags(action: EmailAction) -> Iterator[Flag]:
    files = [(file.filename or "(no name)", file) for file in action.attachments]
    programs = (name for name, file in files if _EXECUTABLE.search(name) or _PROGRAM.match(file.content))
    yield from flag("executable", DANGER, "Can run code", programs)
    texts = (name for name, file in files if file.inline and file.content_type.lower().startswith("text/"))
    yield from flag("inline_text", DANGER, "Mail programs may show this attachment as part of the body", texts)
