"""Flags on attachments."""

import re
from collections.abc import Iterable, Iterator

from sendlatch._message.invitation import is_calendar
from sendlatch.v1.action_pb2 import Attachment
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening.flags.making import DANGER, flag
from sendlatch_sidecar.screening.parts.content import File

_EXECUTABLE = re.compile(
    r"(?i)\.(?:exe|com|scr|pif|bat|cmd|msi|msix|dll|cpl|ps1|vbs|vbe|js|jse|wsf|hta|jar|lnk|reg|sh|command"
    r"|py|pyw|pyz|pyc|apk|app|dmg|iso|chm|docm|xlsm|pptm|xll"
    r"|url|website|webloc|inetloc|fileloc|desktop|scf|rdp|appref-ms|library-ms|search-ms|searchconnector-ms"
    r"|settingcontent-ms|application|appinstaller|diagcab|jnlp|iqy|msc)[. ]*$"
)
_PROGRAM = re.compile(rb"(?s)\x7fELF|\xcf\xfa\xed\xfe|MZ.{58}..\0\0|L\0\0\0\x01\x14\x02\0|\[(?i:InternetShortcut)\]")


def programs(files: Iterable[File]) -> list[Flag]:
    found = (name for name, file in _named(files) if _EXECUTABLE.search(name) or _PROGRAM.match(file.content))
    return flag("executable", DANGER, "Can run code, or open a program", found)


def inline_texts(files: Iterable[File]) -> list[Flag]:
    inline = ((name, file) for name, file in _named(files) if file.inline and not is_calendar(file))
    texts = (name for name, file in inline if file.content_type.lower().startswith("text/"))
    return flag("inline_text", DANGER, "Mail programs may show this attachment as part of the body", texts)


def _named(files: Iterable[File]) -> Iterator[tuple[str, Attachment]]:
    return ((file.start.filename or "(no name)", file.start) for file in files)
