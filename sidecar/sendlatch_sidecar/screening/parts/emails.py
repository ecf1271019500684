"""Reads an attached email. Every alternative counts, since mail programs differ on which they show."""

from sendlatch._message.header_text import decoded
from sendlatch._message.invitation import parameters
from sendlatch._message.mime_reader import SavedMessage, content_headers, gap, reading
from sendlatch.errors import Invalid
from sendlatch_sidecar.screening.parts.content import Budget, Content, Field, File, check_charset

_SHOWN_HEADERS = ["From", "Sender", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject", "Organization", "Comments"]
_SHOWN_HEADERS += ["Keywords", "Newsgroups", "Resent-From", "Resent-To", "Resent-Cc", "List-Unsubscribe"]
# Decoding a header takes about this many times as long as passing over it.
_DECODING_COST = 20
_MAX_ENCODED_HEADER = 30_000


def read(source: bytes, content: Content, budget: Budget) -> None:
    """Fills in `content`. A part that cannot be read leaves the others to be."""
    if source[:1].isspace():
        source = b"MIME-Version: 1.0\r\n" + source  # It has no headers, and its first lines are body.
    waiting = [(source, 0, False)]
    while waiting:
        source, depth, in_digest = waiting.pop()
        budget.pieces.spend(1)
        budget.opened.spend(len(source))
        head = source[: gap(source)[0]]
        budget.headers.spend(len(head))
        budget.headers.spend(_DECODING_COST * sum(len(value) for _, value in content_headers(head)))
        try:
            with reading(source, depth) as message:
                if not depth:
                    _read_headers(message, content, budget)
                if message.kind.startswith("multipart/"):
                    digest = message.kind == "multipart/digest"
                    end = len(waiting)
                    for piece in message.pieces():
                        waiting.insert(end, (piece, depth + 1, digest))
                else:
                    _read_leaf(message, content, budget, in_digest and not message.header("Content-Type"))
        except Invalid as fault:
            content.unread.append(str(fault))


def _read_headers(message: SavedMessage, content: Content, budget: Budget) -> None:
    for name in _SHOWN_HEADERS:
        try:
            for value in message.values(name):
                budget.text.spend(len(name) + len(value))
                if "=?" in value:
                    if len(value) > _MAX_ENCODED_HEADER:
                        raise Invalid(f"The {name} header is longer than {_MAX_ENCODED_HEADER:,} characters.")
                    budget.headers.spend(_DECODING_COST * len(value))
                    value = decoded(name, value)
                if name == "Subject" and not content.subject:
                    content.subject = value
                else:
                    content.fields.append(Field(name, value))
        except Invalid as fault:
            content.unread.append(str(fault))


def _read_leaf(message: SavedMessage, content: Content, budget: Budget, is_email: bool) -> None:
    file = message.file()
    if is_email:
        file.content_type = "message/rfc822"
    elif message.is_body() and not (message.kind == "text/html" and content.html):
        budget.text.spend(len(file.content))
        if message.kind == "text/html":
            content.html = message.text()
            # Every mail program follows this one in a body.
            if parameters(file).get("charset", "").strip('"').lower() != "iso-2022-jp":
                check_charset(file)
        else:
            content.text = "\n".join(filter(None, [content.text, message.text()]))
        return
    content.files.append(File.of(file))
    content.attached.append(file)
