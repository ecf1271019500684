"""An email as a reviewer is shown it. The page and the terminal lay these out, and choose nothing themselves."""

from typing import Literal, NamedTuple

from sendlatch._message.html import Link
from sendlatch.v1.action_pb2 import Attachment, EmailAction
from sendlatch_sidecar.review.presentation import size_in_words
from sendlatch_sidecar.screening import urls
from sendlatch_sidecar.screening.characters import without_padding
from sendlatch_sidecar.screening.flags.links import host_in_words, misleads
from sendlatch_sidecar.screening.parts.content import Field
from sendlatch_sidecar.screening.reading import Part, Reading, read

#: The titles of the blocks that callers treat apart.
TEXT, HTML_WORDS, HTML_SOURCE = "Text", "HTML, as its words", "HTML source"


class Block(NamedTuple):
    title: str
    text: str
    #: The body that it comes from, or the position of the attachment, for a download of the whole.
    origin: str
    #: `words` are what a preview draws. `source` is shown on request.
    kind: Literal["text", "words", "source"] = "text"


class Target(NamedTuple):
    text: str
    url: str
    #: The host that it opens, if the text names another or the host is international. Then in its xn-- form too.
    opens: str
    misleads: bool


class Section(NamedTuple):
    """What a mail program shows of one attachment, or of one event in it."""

    title: str
    origin: str
    unread: list[str]
    fields: list[Field]
    blocks: list[Block]
    #: True of a text file that most mail programs only offer to open.
    download: bool


class Sections(NamedTuple):
    #: To go beside the subject.
    fields: list[Field]
    text: list[Block]
    html: list[Block]
    parts: list[Section]
    links: list[Target]
    #: What is loaded when the email is opened.
    remote: list[Target]
    #: What the HTML body has that its blocks of words do not convey, by name.
    beyond_words: list[str]


def sections(action: EmailAction) -> Sections:
    reading = read(action)
    remote = (url for one in (reading, *(part.reading for part in reading.parts)) for url in one.page.remote)
    return Sections(
        fields=_preview_line(reading),
        text=[Block(TEXT, action.text, "text")] if action.text else [],
        html=_html(action.html, reading, "html"),
        parts=[_section(part) for part in reading.parts],
        links=[_target(link) for link in reading.links],
        remote=[_target(Link("", url)) for url in dict.fromkeys(remote)],
        beyond_words=sorted(reading.page.beyond_words),
    )


def parts_in_words(files: list[Attachment]) -> str:
    """For comparing the attachments of two drafts."""
    shown = sections(EmailAction(attachments=files))
    lines = []
    for part in shown.parts:
        lines += [f"{part.title}.", *part.unread, *(f"{label}: {value}" for label, value in part.fields)]
        lines += [f"{block.title}: {block.text}" for block in part.blocks if block.kind != "source"]
    return "\n".join([*lines, *map(target_in_words, [*shown.links, *shown.remote])])


def target_in_words(target: Target) -> str:
    link = f"{target.text} -> {target.url}" if target.text else target.url
    return f"{link}  [opens {target.opens}]" if target.opens else link


def _preview_line(reading: Reading) -> list[Field]:
    line = without_padding(reading.page.preview_line).strip()
    return [Field("Preview line", line)] if line else []


def _html(source: str, reading: Reading, origin: str) -> list[Block]:
    page = reading.page
    blocks = [
        Block(HTML_WORDS, page.shown, origin, "words"),
        Block("Only on some screens", page.conditional, origin),
        Block("Image descriptions and tooltips", page.labels, origin),
        Block("Hidden in the HTML", page.hidden, origin),
        Block(HTML_SOURCE, source, origin, "source" if page.whole and not page.unaccounted else "text"),
    ]
    return [block for block in blocks if block.text]


def _section(part: Part) -> Section:
    content, origin = part.content, str(part.content.position)
    fields = [*content.fields, *([Field("Subject", content.subject)] if content.subject else [])]
    fields += _preview_line(part.reading)
    fields += (
        Field("Attachment", f"{file.filename or '(no name)'} ({file.content_type}, {size_in_words(size)})")
        for file, size in content.files
    )
    blocks = [Block(TEXT, content.text, origin)] if content.text else []
    blocks += _html(content.html, part.reading, origin)
    return Section(content.title, origin, list(dict.fromkeys(content.unread))[:5], fields, blocks, content.download)


def _target(link: Link) -> Target:
    host, misleading = urls.host(link.target), misleads(link)
    return Target(link.text, link.target, host_in_words(host) if misleading or "xn--" in host else "", misleading)
