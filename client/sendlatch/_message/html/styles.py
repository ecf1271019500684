"""Each element's style: the rules that match it, and what they come to in light and in dark mode."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser

from sendlatch._message.html import colours, declarations, defaults, media, sheets
from sendlatch._message.html.attributes import is_embedded, names_symbol_font
from sendlatch._message.html.budget import Budget, TooComplex
from sendlatch._message.html.cascade import Cascaded, Variables, cascade
from sendlatch._message.html.declarations import Declaration
from sendlatch._message.html.legibility import Element, Look, Sight, either
from sendlatch._message.html.page import PICTURES, STRUCK_OUT, SYMBOLS
from sendlatch._message.html.selectors import Matcher, Selector
from sendlatch._message.html.sheets import Rule, Sheet
from sendlatch._message.html.tags import TABLE_PARTS, VOID, names
from sendlatch._message.html.text import BREAK, CLOSE, LINE, OPEN, SEAM

GENERATED = ("before", "after")
_NOT_TEXT = ("selection", "-moz-selection", "-webkit-scrollbar", "-moz-focus-inner", "-webkit-details-marker")
_IN_LINE = ("inline", "none", "contents")
_ARRANGING = names("flex inline-flex grid inline-grid -webkit-box -webkit-flex -webkit-inline-box")
_READ = defaults.ATTRIBUTES | {"style"}
_POINTED_AT = re.compile(r"(?i):(?:hover|active|focus(?:-visible|-within)?)\Z")
_POINTER_EFFECTS = re.compile(r"(?:-\w+-)?(?:transform|translate|scale|rotate|filter|animation|(?:box|text)-shadow)")
# An ordinary desktop window, without and then with the rules whose conditions cannot be told.
_DESKTOPS = ("desktop", "desktop with the rest")


class Match(NamedTuple):
    """One selector of a rule, which matches some element."""

    selector: Selector
    rule: Rule
    #: False if a browser may drop the rule, for another selector in it.
    valid: bool

    def applies(self, view: str) -> bool | None:
        """None if it may or may not."""
        selector, rule, valid = self
        if view in _DESKTOPS:
            holds = media.on_desktop(rule.conditions)
            if holds is False or _POINTED_AT.search(selector.text):
                return False
            return True if holds and valid and not selector.stateful else view != _DESKTOPS[0]
        asked = sheets.scheme(rule.conditions)
        if asked not in (None, view):
            return False
        return True if valid and not selector.stateful and (asked or not rule.conditions) else None


@dataclass(eq=False)
class Style:
    #: One for each colour scheme, then for each desktop view if some rule is conditional.
    looks: tuple[Look, ...]
    variables: tuple[Variables, ...]
    sight: Sight = Sight.SHOWN
    #: Whether it starts and ends a line.
    block: bool = False
    #: What stands before and after its text.
    edges: tuple[str, str] = ("", "")
    floats: bool = False
    #: Whether it may set its children side by side, as `display: flex` does.
    arranges: bool = False
    #: Whether it certainly has `display: none`, or is inside something that has.
    undisplayed: bool = False
    pull: float = 0
    #: Whether its text is shown to everyone, with ordinary spaces, and overlaps nothing.
    plain: bool = True
    #: The text of a ::before or ::after.
    content: str = ""
    generated: dict[str, "Style"] = field(default_factory=dict)
    #: For whoever walks the tree, to remember what it has worked out about this style's children.
    children: dict[object, "Style"] = field(default_factory=dict)


class Styles:
    def __init__(self, tree: LexborHTMLParser, quirks: bool, budget: Budget, outlook_css: list[str]) -> None:
        self._quirks = quirks
        self._budget = budget
        self._known: dict[object, Style] = {}
        self._alike: dict[object, Style] = {}
        self._inline: dict[str, tuple[Declaration, ...]] = {}
        self._body: Style | None = None
        self.link_colour = "#00e"
        if tree.body:
            self.link_colour = colours.from_attribute(tree.body.attributes.get("link") or "") or self.link_colour
        sheet = _sheets(tree)
        self.addresses = sheet.addresses
        self.unaccounted = sheet.unaccounted
        # Of every rule, since a mail program may apply one that is not matched here.
        self.beyond_words = {found for rule in sheet.rules for found in _beyond_words(rule.declarations)}
        #: Weakest first.
        self.matches: list[Match] = []
        #: For an element's `mem_id`, the index of each of its matches.
        self.matched: dict[int, tuple[int, ...]] = {}
        self._match([*sheet.rules, *_outlooks_hiding(outlook_css, budget)], Matcher(tree, budget))
        dark = any(sheets.scheme(match.rule.conditions) for match in self.matches)
        self._schemes = ("light", "dark") if dark else ("light",)
        conditional = dark or any(match.applies("light") is None for match in self.matches)
        self._views = self._schemes + _DESKTOPS if conditional else self._schemes
        self.root = Style((Look(),) * len(self._views), ({},) * len(self._views))

    def _match(self, rules: list[Rule], matcher: Matcher) -> None:
        found = []
        for rule in rules:
            if sheets.NEVER in rule.conditions:
                # A printer, at least, may load them.
                self.addresses += [address for item in rule.declarations for address in item.addresses]
                continue
            matters = any(declaration.matters for declaration in rule.declarations)
            adds_text = any(declaration.name == "content" for declaration in rule.declarations)
            valid = all(selector.compounds for selector in rule.selectors)
            # The preview writes the rule out for each of its selectors.
            written = (text for item in rule.declarations for text in (item.name, item.value, *item.addresses))
            size = sum(map(len, [*rule.conditions, *written])) // 4
            used = False
            for selector in filter(matcher.could_match, rule.selectors):
                elements = matcher.matches(selector)
                foreign = selector.pseudo_element not in ("", *GENERATED)
                foreign &= selector.pseudo_element != "marker" or adds_text
                if elements:
                    self._budget.spend(size + 2 * len(elements))
                    found.append((Match(selector, _at_rest(selector, rule), valid), elements))
                    used = True
                unknown = elements is None or (
                    elements and foreign and not selector.pseudo_element.startswith(_NOT_TEXT)
                )
                if unknown and matters and selector.text:
                    self.unaccounted.append(f"the selector {selector.text}")
            if used:
                self.addresses += [address for item in rule.declarations for address in item.addresses]
        matched: dict[int, list[int]] = {}
        for index, (match, elements) in enumerate(sorted(found, key=lambda item: item[0].selector.specificity)):
            self.matches.append(match)
            for element in elements:
                matched.setdefault(element, []).append(index)
        self.matched = {element: tuple(indexes) for element, indexes in matched.items()}

    def inline(self, css: str) -> tuple[Declaration, ...]:
        """Of a style attribute. The parser copies an open element into each later block, so one text can recur."""
        if css not in self._inline:
            self._inline[css] = declarations.from_text(css)
        return self._inline[css]

    def of(self, tag: str, attributes: dict[str, str], matched: tuple[int, ...], parent: Style) -> Style:
        link = tag == "a" and "href" in attributes
        key = (parent, tag, link, matched, *(item for item in attributes.items() if item[0] in _READ))
        if key not in self._known:
            own = defaults.css(tag, attributes) + (f";color:{self.link_colour}" if link else "")
            css = attributes.get("style", "")
            self._budget.spend(len(css) // 10)
            inline = self.inline(css)
            self.addresses += [address for declaration in inline for address in declaration.addresses]
            self.beyond_words.update(_beyond_words(inline))
            matches = [self.matches[index] for index in matched]
            acts_as = "div" if tag == "details" and "open" in attributes else tag
            style = self._computed(acts_as, declarations.from_text(own), matches, inline, parent)
            for name in GENERATED:
                if any(match.selector.pseudo_element == name for match in matches):
                    style.generated[name] = self._computed(f"::{name}", (), matches, (), style)
            if not style.generated:
                # Sharing one object between equal styles lets their children share their work.
                box = (style.block, style.edges, style.floats, style.arranges, style.undisplayed, style.pull)
                alike = (style.looks, *map(id, style.variables), box)
                style = self._alike.setdefault(alike, style)
            self._known[key] = style
            if tag == "body":
                self._body = style
        return self._known[key]

    def _computed(
        self,
        tag: str,
        own: tuple[Declaration, ...],
        matches: list[Match],
        inline: tuple[Declaration, ...],
        parent: Style,
    ) -> Style:
        pseudo_element = tag[2:] if tag.startswith("::") else ""
        matches = [match for match in matches if match.selector.pseudo_element == pseudo_element]
        known: dict[object, tuple[Cascaded, Element]] = {}
        views = []
        for index, view in enumerate(self._views):
            answers = tuple(match.applies(view) for match in matches)
            inherited = self._inherited(tag, parent, index)
            key = (answers, inherited, id(parent.variables[index]))
            if key not in known:
                applying = [(declaration, True) for declaration in own]
                for match, answer in zip(matches, answers, strict=True):
                    if answer is not False:
                        applying += [(declaration, bool(answer)) for declaration in match.rule.declarations]
                applying += [(declaration, True) for declaration in inline]
                cascaded = cascade(applying, parent.variables[index], self._quirks, self._budget)
                element = Element(tag, cascaded.values, inherited)
                self._budget.spend(30 + len(element.look.colours) * len(element.look.backgrounds) * 3)
                known[key] = cascaded, element
            views.append(known[key])
        schemes, desktops = views[: len(self._schemes)], views[len(self._schemes) :]
        elements = [element for _, element in schemes]
        contents = [content for cascaded, _ in schemes for content in cascaded.values.get("content", ["unset"])]
        unknown = [item for cascaded, element in schemes for item in cascaded.unknown + element.unaccounted]
        displays = {display for element in elements for display in element.displays}
        style = Style(
            tuple(element.look for _, element in views),
            tuple(cascaded.variables for cascaded, _ in views),
            sight=either({element.look.sight() for element in elements}),
            block=any(not display.startswith(_IN_LINE) for display in displays),
            floats=any(element.floats for element in elements),
            arranges=not _ARRANGING.isdisjoint(displays) or (parent.arranges and "contents" in displays),
            undisplayed=parent.undisplayed or displays == {"none"},
            pull=max(element.pull for element in elements),
        )
        look = style.looks[0]
        style.plain = style.sight == Sight.SHOWN and not look.overlap and not look.has_narrow_spaces()
        if not style.undisplayed:
            style.edges = _edges(tag, displays, style.block, parent.arranges, any(one.out_of_flow for one in elements))
        if pseudo_element:
            texts = dict.fromkeys(content[0] for content in contents if isinstance(content, tuple))
            if not texts and not any(item.startswith("content") for item in unknown):
                return style
            style.content = " ".join(texts)
            if len(set(contents)) > 1:
                style.sight = max(style.sight, Sight.SOMETIMES)
        if style.sight == Sight.SOMETIMES and any(
            element.look.sight() >= Sight.SELDOM or (pseudo_element and "content" not in cascaded.values)
            for cascaded, element in desktops
        ):
            style.sight = Sight.SELDOM
        if not style.undisplayed and any(look.opacity[1] for look in style.looks):
            self.unaccounted += unknown
        return style

    def _inherited(self, tag: str, parent: Style, scheme: int) -> Look:
        look = parent.looks[scheme]
        if tag == "table" and self._quirks and self._body:
            plain = Look()
            return look._replace(
                colours=self._body.looks[scheme].colours, font_size=plain.font_size, line_heights=plain.line_heights
            )
        return look


def _edges(tag: str, displays: set[str], block: bool, is_item: bool, out_of_flow: bool) -> tuple[str, str]:
    is_cell = tag in ("td", "th") or ("table-cell" in displays and tag not in TABLE_PARTS)
    if is_item or (block and (is_cell or out_of_flow or any(display.startswith(_IN_LINE) for display in displays))):
        return SEAM + OPEN, CLOSE + SEAM
    if block:
        return (LINE, "") if tag == "br" else (BREAK, BREAK)
    boxed = out_of_flow or any("inline-" in display for display in displays)
    return (OPEN, CLOSE) if boxed and tag not in VOID else ("", "")


def _at_rest(selector: Selector, rule: Rule) -> Rule:
    """Without what only moves or tints an element while the reader points at it."""
    if not _POINTED_AT.search(selector.text):
        return rule
    return rule._replace(declarations=tuple(d for d in rule.declarations if not _POINTER_EFFECTS.fullmatch(d.name)))


def _outlooks_hiding(sources: list[str], budget: Budget) -> list[Rule]:
    """Outlook's own rules that could hide text, each as `mso-hide`. What they reveal still counts as hidden."""
    distinct = dict.fromkeys(sources)
    if sum(map(len, distinct)) > declarations.MAX_CSS:
        raise TooComplex
    found = []
    for rule in (rule for css in distinct for rule in sheets.parse(css, "").rules):
        values = cascade([(item, True) for item in rule.declarations], {}, True, budget).values
        if Element("span", values, Look()).look.sight() != Sight.SHOWN:
            understood = tuple(selector for selector in rule.selectors if selector.compounds)
            found.append(Rule(understood, declarations.from_text("mso-hide:all!important"), ()))
    return found


def _beyond_words(declared: tuple[Declaration, ...]) -> Iterator[str]:
    """Whatever the property is, since a variable can pass its value on."""
    for declaration in declared:
        if "line-through" in declaration.value.lower():
            yield STRUCK_OUT
        if declaration.addresses and any(map(is_embedded, declaration.addresses)):
            yield PICTURES
        if names_symbol_font(declaration.value):
            yield SYMBOLS


def _sheets(tree: LexborHTMLParser) -> Sheet:
    whole = Sheet()
    sources = []
    for node in tree.css("style, link"):
        attributes = node.attributes
        if node.tag == "link":
            if "stylesheet" in (attributes.get("rel") or "").lower():
                whole.load(attributes.get("href") or "")
        elif (attributes.get("type") or "text/css").lower() == "text/css":
            sources.append((node.text(deep=False), attributes.get("media") or ""))
    # A long thread repeats its sheets, and of equal ones only the last counts.
    distinct = list(dict.fromkeys(reversed(sources)))
    if sum(len(css) + len(query) for css, query in distinct) > declarations.MAX_CSS:
        raise TooComplex
    for source in reversed(distinct):
        sheet = sheets.parse(*source)
        whole.rules += sheet.rules
        whole.addresses += sheet.addresses
        whole.unaccounted += sheet.unaccounted
    return whole
