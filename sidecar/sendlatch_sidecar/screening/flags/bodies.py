"""The flag on a text and an HTML body that say different things.

A text version is often looser than its HTML: it drops the footer, writes links out and lays tables out anew. So what
only one body has must be weighty to count, while anything counts that takes the place of something in the other.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from sendlatch._message.html import Page
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening import domains, figures, urls
from sendlatch_sidecar.screening.characters import without_invisible
from sendlatch_sidecar.screening.figures import Figure
from sendlatch_sidecar.screening.flags.making import CHECK, flag
from sendlatch_sidecar.screening.reading import Reading

_MAX_ODD_WORDS = 0.3
_WORD = re.compile(r"[^\W\d_]+")
_WEEKDAYS = {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(figures.NUMBERS)})\b")
_FOOTER = re.compile(r"©|\b(?:copyright|suite|street|st|road|rd|avenue|ave|blvd|box|floor)\b|, [a-z]{2},? \d{5}\b")


def flags(reading: Reading) -> Iterator[Flag]:
    both = (one for one in reading.with_parts() if one.page.shown and one.text.strip())
    yield from flag("bodies_differ", CHECK, "The bodies differ", (item for one in both for item in _differences(one)))


def _differences(reading: Reading) -> Iterator[str]:
    page, written = reading.page, urls.written_in(reading.text)
    text, html = _prose(reading.text), _prose(page.shown)
    text_tokens, html_tokens = text.split(), html.split()
    if text_tokens == html_tokens:
        yield from _links(written, page)
        return
    # The text may repeat these, and need not.
    optional = _prose(f"{page.preview_line}\n{page.hidden}\n{page.labels}\n{page.conditional}")
    ours, theirs, spare = _words(text_tokens), _words(html_tokens), _words(optional.split())
    only_text, only_html = ours - theirs - spare, theirs - ours - spare
    if not figures.NUMBERS.keys().isdisjoint(only_text | only_html):
        text, html = (_NUMBER_WORD.sub(lambda word: figures.NUMBERS[word[0]], body) for body in (text, html))
    yield from _figures(text, html, optional)
    for names in (_WEEKDAYS, figures.MONTHS.keys()):
        a, b = ({word[:3]: word for word in sorted(only & names)} for only in (only_text, only_html))
        if a.keys() - b and b.keys() - a:
            yield _against(a[min(a.keys() - b)], b[min(b.keys() - a)])
    yield from _links(written, page)
    only_text, only_html = only_text - figures.WORDS, only_html - figures.WORDS
    if len(only_text) + len(only_html) > _MAX_ODD_WORDS * len(ours | theirs):
        for body, tokens, only in (("text", text, only_text), ("HTML", html, only_html)):
            if only:
                words = list(dict.fromkeys(word for word in _WORD.findall(tokens) if word in only))
                yield f'only the {body} has "{" ".join(words[:12])}"'


def _prose(body: str) -> str:
    return figures.plain(urls.URL.sub("", without_invisible(body)))


def _words(tokens: list[str]) -> set[str]:
    return set(_WORD.findall(" ".join(set(tokens))))


def _against(text: str, html: str) -> str:
    return f"the text has {text[:45]} and the HTML {html[:45]}"


def _figures(text: str, html: str, optional: str) -> list[str]:
    """Nothing if the figures agree by any one convention. Otherwise how they differ by the closest."""
    text, html = figures.regrouped(text, html), figures.regrouped(html, text)
    found: list[list[str]] = []
    for convention in _conventions(f"{text} {html}"):
        ours, theirs, spare = (list(figures.read(body, *convention)) for body in (text, html, optional))
        found.append(_compare(ours, theirs) or _unmatched(ours, theirs, spare, f"{text}\n{html}"))
        if not found[-1]:
            break
    return min(found, key=len)


def _conventions(text: str) -> Iterator[tuple[str, bool]]:
    yield ".", False
    marks = ".," if re.search(r"\d[.,]\d{3}(?![.,]?\d)", text) else "."
    orders = (False, True) if re.search(r"\d[-/.]\d\d?[-/.]\d\d", text) else (False,)
    yield from list(product(marks, orders))[1:]


def _compare(ours: list[Figure], theirs: list[Figure]) -> list[str]:
    """Figures that stand after the same words and differ, which finds swapped ones too, and those in other units."""
    # In the same order, a figure that starts a line may belong to the words after it.
    same_order = [figure.value for figure in ours] == [figure.value for figure in theirs]
    places = [_by_place(f for f in body if not (same_order and f.starts_line)) for body in (ours, theirs)]
    pairs: list[tuple[Figure, Figure]] = []
    for place, here in places[0].items():
        there = places[1].get(place, [])
        if not (_fits(here, there, ordered=len(place) > 1) or _fits(there, here, ordered=len(place) > 1)):
            pairs += [(a, b) for a, b in zip(here, there, strict=False) if a.value != b.value]
    units = [{(f.value, f.unit): f for f in body if f.unit} for body in (ours, theirs)]
    other = {value: figure for (value, unit), figure in units[1].items() if (value, unit) not in units[0]}
    pairs += [(f, other[f.value]) for key, f in units[0].items() if key not in units[1] and f.value in other]
    pairs.sort(key=lambda pair: (not pair[0].unit, not pair[0].is_weighty))
    return list(dict.fromkeys(_against(a.written, b.written) for a, b in pairs))


def _by_place(found: Iterable[Figure]) -> dict[tuple[str, ...], list[Figure]]:
    places = defaultdict(list)
    for figure in found:
        for place in dict.fromkeys([figure.after, figure.after[:1]]):
            places[place].append(figure)
    return places


def _fits(some: list[Figure], others: list[Figure], ordered: bool) -> bool:
    values = (figure.value for figure in others)
    rest: Iterable[str] = values if ordered else set(values)
    return all(figure.value in rest for figure in some)


def _unmatched(ours: list[Figure], theirs: list[Figure], spare: list[Figure], both: str) -> list[str]:
    """Figures that only one body has."""
    only_text, only_html = _missing(ours, [*theirs, *spare]), _missing(theirs, [*ours, *spare])
    if not only_text and not only_html:
        return []
    footer = "\n".join(line for line in both.split("\n") if len(line) < 200 and _FOOTER.search(line))
    addresses = {figure.value for figure in figures.read(footer, ".", False) if not figure.unit}
    only_text, only_html = ([f for f in only if f.unit or f.value not in addresses] for only in (only_text, only_html))
    if only_text and only_html:
        return [_against(a.written, b.written) for a, b in zip(only_text, only_html, strict=False)]
    body = "text" if only_text else "HTML"
    return [f"only the {body} has {figure.written}" for figure in only_text or only_html if figure.is_weighty]


def _missing(found: list[Figure], others: list[Figure]) -> list[Figure]:
    values = {figure.value for figure in others}
    missing = (figure for figure in found if figure.value not in values)
    return sorted(missing, key=lambda figure: (not figure.unit, not figure.is_weighty))


def _links(written: list[str], page: Page) -> Iterator[str]:
    """A link of the text that the HTML lacks. The reverse is usual, and so is a home page in place of a logo."""
    if not written:
        return
    ours = _by_address(written)
    theirs = _by_address([*(link.target for link in page.links), *urls.written_in(page.shown)])
    our_sites, their_sites = ({domains.site(host) for host, _ in links} for links in (ours, theirs))
    others = {host: url for (host, path), url in theirs.items() if (host, path) not in ours}
    elsewhere = next((url for host, url in others.items() if domains.site(host) not in our_sites), None)
    for (host, path), url in ours.items():
        if (host, path) in theirs:
            continue
        new_site = domains.site(host) not in their_sites
        if instead := (path and others.get(host)) or ((path or new_site) and elsewhere):
            yield _against(url, instead)
        elif path and new_site:
            yield f"only the text has {url}"


def _by_address(links: list[str]) -> dict[tuple[str, str], str]:
    """Without the query, where each body has its own tracking."""
    web = (url for url in dict.fromkeys(links) if not urls.mailboxes(url))
    return {(host.removeprefix("www."), urls.path(url)): url for url in web if (host := urls.host(url))}
