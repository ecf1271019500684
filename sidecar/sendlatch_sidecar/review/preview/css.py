"""The preview's CSS.

The email's selectors are not used, since they could match the preview's elements and miss the email's, or the reverse.
Each rule gets a class, which is put on the elements that the reading matched it to.
"""

from collections.abc import Iterable

from sendlatch._message.html.declarations import ADDRESS, Declaration
from sendlatch._message.html.styles import Styles
from sendlatch_sidecar.review.preview.images import Images
from sendlatch_sidecar.screening.characters import visible

# :where() leaves these weaker than any rule of the email's.
_OWN = """
:where(.link){color:%s;text-decoration:underline}
:where(.block){display:block}
:where(.control){display:inline-block;border:1px solid #767676;padding:1px 4px}
:where(.image){display:inline-block;box-sizing:border-box;max-width:100%%}
:where([hidden]){display:none}
"""
#: Added to an image's own style, so that its placeholder can be read whatever that is.
PLACEHOLDER = (
    "color:#333!important;background:#eee!important;font:13px/1.4 sans-serif!important;height:auto!important;"
    "max-height:none!important;min-width:min-content!important;outline:1px dashed #999!important;"
    "outline-offset:-1px!important;text-indent:0!important;text-align:center!important"
)
# The reading takes the page to be black on white, and links to have the one colour.
_LEFT_OUT = ("color-scheme", "cursor", "-moz-binding", "behavior", "-ms-behavior")


def sheet(styles: Styles, images: Images) -> str:
    rules = []
    for index, (selector, rule, _) in enumerate(styles.matches):
        if not selector.stateful and selector.pseudo_element in ("", "before", "after", "marker", "first-letter"):
            pseudo_element = f"::{selector.pseudo_element}" if selector.pseudo_element else ""
            opening = "".join(f"{condition}{{" for condition in rule.conditions)
            body = block(rule.declarations, images).replace("<", "\\3c ")
            rules.append(f"{opening}.r{index}{pseudo_element}{{{body}}}{'}' * len(rule.conditions)}")
    return _OWN % styles.link_colour + "\n".join(rules).replace("</", "< /")


def block(declarations: Iterable[Declaration], images: Images) -> str:
    return ";".join(
        f"{item.name}:{_value(item, images)}{'!important' if item.important else ''}"
        for item in declarations
        if item.value and item.name not in _LEFT_OUT
    )


def _value(declaration: Declaration, images: Images) -> str:
    first, *rest = declaration.value.split(ADDRESS)
    parts = [visible(first)]
    for address, after in zip(declaration.addresses, rest, strict=True):
        # A variable can be used any number of times, beyond what is counted here.
        image = None if declaration.name.startswith("--") else images.inlined(address)
        parts += [f'url("{image}")' if image else "none", visible(after)]
    return "".join(parts)
