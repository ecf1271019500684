"""The flag on a text and an HTML body that say different things.

A text version drops footers and buttons, writes links out, lays tables out anew and writes figures in its own way.
Any other word that differs counts, since one word can reverse a sentence.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from sendlatch._message.html import Page
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening import domains, figures, phrasing, urls
from sendlatch_sidecar.screening.characters import without_invisible
from sendlatch_sidecar.screening.figures import WORD, Figure
from sendlatch_sidecar.screening.flags.making import CHECK, NOTE, flag
from sendlatch_sidecar.screening.phrasing import ADDRESS, MAX_FOOTER_LINE
from sendlatch_sidecar.screening.reading import Reading

_MAX_ODD_WORDS = 0.3
#: The share of the HTML's words below which the text is a short version of it.
_MAX_ABRIDGED = 0.8
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(figures.NUMBERS)})\b")
# How converters write out a link that is not to the web, and mark an image.
_ASIDE = re.compile(r"\[image:|[\[(<] ?(?:mailto:|tel:)?([^\s\[(<>)\]]++) ?[\])>]")


def flags(reading: Reading) -> Iterator[Flag]:
    differences: list[str] = []
    left_out: list[str] = []
    for one in reading.with_parts():
        if one.page.shown and one.text.strip():
            text, html = _prose(one.text), _prose(one.page.shown)
            found = list(_differences(one, text, html))
            if found and len(text.split()) < _MAX_ABRIDGED * len(html.split()):
                rest, cells = phrasing.without_tables(html, text)
                if cells and not any(_differences(one, text, rest)):
                    left_out.append(" ".join(cells))
                    continue
            differences += found
    if differences:
        yield from flag("bodies_differ", CHECK, "The bodies differ", differences)
    else:
        yield from flag("bodies_differ", NOTE, "The text leaves out a table of the HTML", left_out)


def _differences(reading: Reading, text: str, html: str) -> Iterator[str]:
    page, written = reading.page, urls.written_in(reading.text)
    if text.split() == html.split():
        yield from _links(written, page)
        return
    (text, asides), (html, _) = _without_asides(page, text), _without_asides(page, html)
    # The text may repeat these, and need not. An aside may be the very words of its link.
    optional = _prose("\n".join([page.preview_line, page.hidden, page.labels, page.conditional, *asides]))
    ours, theirs, spare = (_words(body.split()) for body in (text, html, optional))
    only_text, only_html = ours - theirs - spare, theirs - ours - spare
    if not figures.NUMBERS.keys().isdisjoint(only_text | only_html):
        text, html = (_NUMBER_WORD.sub(lambda word: figures.NUMBERS[word[0]], body) for body in (text, html))
    in_figures = _figures(text, html, optional)
    yield from in_figures
    yield from _links(written, page)
    if in_words := list(_wording(text, html, optional, page, set(written))):
        # A month or a unit that differs has been named with its figure.
        named = _words(in_figures)
        yield from (item for item in in_words if not in_figures or not named.issuperset(_words([item])))
    elif len((only_text | only_html) - figures.WORDS) > _MAX_ODD_WORDS * len(ours | theirs):
        # So much is taken for footers and buttons that it may be the message.
        for name, body, only in (("text", text, only_text), ("HTML", html, only_html)):
            if only:
                yield _only(name, " ".join(dict.fromkeys(word for word in WORD.findall(body) if word in only)))


def _wording(text: str, html: str, optional: str, page: Page, written: set[str]) -> Iterator[str]:
    # The text may give a link's address in place of its few words, or beside them.
    replaced = [link.text for link in page.links if link.target in written and link.text.count(" ") < 4]
    hosts = [urls.host(url) + urls.path(url) for url in written]
    optional = "\n".join([optional, *map(_prose, replaced), *hosts])
    only_text, only_html = phrasing.unshared(text, html, optional, (_prose(link.text) for link in page.links))
    if only_text and only_html:
        yield _against(f'"{only_text[:43]}"', f'"{only_html[:43]}"')
    elif only_text or only_html:
        yield _only("text" if only_text else "HTML", only_text or only_html)
    else:
        # A line with an image in it reads in two ways, so its order proves nothing.
        fixed = set(_prose(page.prose).split("\n"))
        for sentence in phrasing.reordered(text, [line for line in html.split("\n") if line in fixed]):
            yield _only("HTML", sentence)


def _without_asides(page: Page, body: str) -> tuple[str, list[str]]:
    asides = {link.target.lower().partition(":")[2].partition("?")[0] for link in page.links}
    found = [aside for aside in dict.fromkeys(_ASIDE.findall(body)) if aside and aside in asides]
    return _ASIDE.sub(lambda aside: "" if not aside[1] or aside[1] in asides else aside[0], body), found


def _only(body: str, words: str) -> str:
    return f'only the {body} has "{words[:90]}"'


def _prose(body: str) -> str:
    return figures.plain(urls.URL.sub("", without_invisible(body)))


def _words(tokens: list[str]) -> set[str]:
    return set(WORD.findall(" ".join(set(tokens))))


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
    pairs += _percent_or_not(ours, theirs) + [(a, b) for b, a in _percent_or_not(theirs, ours)]
    pairs.sort(key=lambda pair: (not pair[0].unit, not pair[0].is_weighty))
    return list(dict.fromkeys(_against(a.written, b.written) for a, b in pairs))


def _percent_or_not(some: list[Figure], others: list[Figure]) -> list[tuple[Figure, Figure]]:
    """A currency may go without saying, and a percent sign may not."""
    percents = {(f.value, f.after) for f in others if f.unit == "%"}
    bare = {(f.value, f.after): f for f in others if not f.unit and (f.value, f.after) not in percents}
    return [(f, bare[f.value, f.after]) for f in some if f.unit == "%" and (f.value, f.after) in bare]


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
    footer = "\n".join(line for line in both.split("\n") if len(line) < MAX_FOOTER_LINE and ADDRESS.search(line))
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
    images = set(page.remote)  # Markdown gives their addresses.
    ours = _by_address([url for url in written if url not in images])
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
    """Without the query, where each body has its own tracking, and without what may be Markdown's closing marks."""
    web = (url for url in dict.fromkeys(links) if not urls.mailboxes(url))
    return {(host.removeprefix("www."), urls.path(url).rstrip("_~)")): url for url in web if (host := urls.host(url))}
