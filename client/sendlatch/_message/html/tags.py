"""Groups of elements that the HTML standard treats alike."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


VOID = names("area base basefont bgsound br col embed frame hr image img input keygen link meta param source track wbr")
RAW_TEXT = names("iframe noembed noframes script style textarea title xmp")
#: The parser opens these again, as copies, in each block that follows one that left them open.
FORMATTING = names("a b big code em font i nobr s small strike strong tt u")
HEADINGS = names("h1 h2 h3 h4 h5 h6")
LIST_ITEMS = names("li dd dt")
#: Their start tags end an open paragraph.
BLOCKS = (
    HEADINGS
    | LIST_ITEMS
    | names("address article aside blockquote center details dialog dir div dl fieldset figcaption figure footer form")
    | names("header hgroup hr listing main menu nav ol p plaintext pre search section summary ul xmp")
)
TABLE_PARTS = names("table caption colgroup col tbody thead tfoot tr td th")
