"""What a reading of HTML finds."""

from dataclasses import dataclass, field
from typing import NamedTuple

#: What `Page.beyond_words` may hold.
PICTURES, STRUCK_OUT, UNFOLLOWED = "pictures", "words that are struck out", "markup for only some mail programs"
CONTROLS, SYMBOLS = "boxes or bars whose state is not in its words", "a font that shows letters as symbols"


class Link(NamedTuple):
    #: Its words, with the alt text of its images.
    text: str
    target: str
    #: Other ways in which its words may run together, as in `Page.run_together`, or with the rest of an address.
    variants: tuple[str, ...] = ()


@dataclass
class Page:
    #: All that some recipient can read, a line for each block. It includes `conditional`, `labels` and `code`.
    shown: str = ""
    #: `shown` without `labels`, and with its empty lines: what a plain-text body or a quotation would say.
    prose: str = ""
    #: Text that is in the HTML and that no browser shows. Outlook shows that of conditional comments.
    hidden: str = ""
    #: A short hidden opening, which mail programs show beside the subject. It is in neither `shown` nor `hidden`.
    preview_line: str = ""
    #: The part of `shown` that depends on the screen or the program: a phone's menu, words on a picture.
    #: The preview may lack it, so it is shown beside the preview.
    conditional: str = ""
    #: The lines of `conditional` that an ordinary desktop window does not show, unless they only repeat its words.
    seldom: str = ""
    #: The part of `shown` that describes something else: alt text and tooltips. A plain-text body seldom repeats it.
    #: The preview may lack it too.
    labels: str = ""
    #: The part of `shown` that is inside <code>, <pre>, <kbd>, <samp> or <tt>.
    code: str = ""
    #: The part of `shown` that is inside <blockquote type="cite">, and so is someone else's.
    quoted: str = ""
    #: Lines as they read where a gap takes no room: between cells, or around a float, an image or a tiny space.
    #: They are for matching words, and most are nothing that anybody reads.
    run_together: str = ""
    links: list[Link] = field(default_factory=list)
    #: Addresses that are loaded when the email is opened.
    remote: list[str] = field(default_factory=list)
    #: Names of the elements that run, submit, embed or redirect.
    active: set[str] = field(default_factory=set)
    #: Markup and CSS that could hide, move, cover or add text in a way that the reading does not follow, by name.
    unaccounted: list[str] = field(default_factory=list)
    #: What it carries that can change its meaning, and that none of the texts above conveys.
    beyond_words: set[str] = field(default_factory=set)
    #: False if it is too large or too tangled to read. It then has no preview.
    whole: bool = True
