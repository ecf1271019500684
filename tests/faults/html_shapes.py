"""HTML of any size, ordinary or built to be costly. Run as a module, it measures one shape under a memory cap."""

import itertools
import json
import resource
import sys
import time

from sendlatch_sidecar.review.preview import rewritten
from sendlatch_sidecar.screening import search
from tests.support import email, memory
from tests.support.newsletter import newsletter
from tests.support.screening import screened

SIZES = (100_000, 1_000_000)
MAX_BYTES, MAX_CPU_SECONDS = 2**30, 60


def shape(*parts):
    """Parts in a list are repeated, with `#N` counting up, and share the size. The others are written once."""

    def build(size):
        repeated = [part for part in parts if isinstance(part, list)]
        share = (size - sum(len(part) for part in parts if isinstance(part, str))) // len(repeated)
        return "".join(_repeated(part[0], share) if isinstance(part, list) else part for part in parts)

    return build


def _repeated(piece, size):
    count = size // len(piece.replace("#N", "000000"))
    return "".join(piece.replace("#N", f"{number:06x}") for number in range(count))


ORDINARY = {
    "newsletter": newsletter,
    "paragraphs": shape(["<p>Line #N of the report says that <b>all</b> is green, as it was last week.</p>\n"]),
    "table": shape("<table>", ['<tr><td style="padding:4px">Item #N</td><td align=right>$45.00</td></tr>\n']),
    "links": shape("<ul>", ['<li><a href="https://acme.example/orders/#N">Order #N</a></li>\n']),
}
HOSTILE = {
    "fonts left open": shape(['<p><font color="##N">line</p>']),
    "bold left open": shape(["<p><b id=#N>a"]),
    "fonts left open in items": shape(["<LI><FONT/color=#N>a"]),
    "fonts reopened": shape("<div>", ["<font size=#N>"], "</div>", ["<p>a</p>"]),
    "a few fonts reopened": shape("<p>" + "".join(f"<font size={n}>" for n in range(200)), ["<p>a"]),
    "one large font reopened": shape('<p><font face="', ["a"], '">', ["<p>a"]),
    "fonts with end tags in comments": shape(["<p><font color=#N>a<!--</font>--></p>"]),
    "fonts with end tags in values": shape(['<p><font color=#N title="></font>">a</p>']),
    "fonts with ignored end tags": shape(["<div><font color=#N><table></font></table>a</div>"]),
    "fonts after foreign style": shape("<svg><style>", ["<p><font color=#N>a</p>"]),
    "fonts for Outlook": shape("<!--[if mso]>", ["<p><font color=#N>a</p>"], "<![endif]-->"),
    "misnested bold": shape(["<b>"], ["<div>a"], ["</b>"]),
    "nested blocks": shape(["<div>"]),
    "nested tables": shape(["<table><tr><td>a"]),
    "nested svg": shape("<svg>", ["<g>"], ["</x>"]),
    "nested templates": shape(["<template>"]),
    "nested blocks with ignored end tags": shape(["<span><div></span>"]),
    "stray end tags": shape("<span>" * 400, ["</x>"]),
    "foster parenting": shape("<table>", ["a<b>b</b><tr>"]),
    "options": shape("<select>", ["<option selected>a"]),
    "many attributes": shape("<p", [" a#N=b"], ">a"),
    "many body attributes": shape(["<body a#N=b>"]),
    "many tag names": shape(["<x#N></x#N>"]),
    "many classes": shape("<style>.a{" + "color:red;" * 40 + "}</style><p class='", ["a b#N "], "'>a"),
    "many hosts": shape(['<a href="https://h#N.example">h#N.example</a>']),
    "one link reopened": shape('<p><a href="https://acme.example/', ["a"], '">', ["<p>a"]),
    "many conditional comments": shape(["<!--[if mso]><p>#N<![endif]-->"]),
    "nested conditional comments": shape(["<!--[if mso]>"], "<![endif]-->"),
    "rules by elements": shape("<style>", ["p:not(.a#N){color:##N}"], "</style>", ["<p>a</p>"]),
    "selectors by elements": shape("<style>", ["[a#N],"], "p{display:none}</style>", ["<p>a</p>"]),
    "declarations by elements": shape("<style>p{", ["--a#N:b;"], "}</style>", ["<p id=#N>a</p>"]),
    "content by elements": shape("<style>p::after{content:'", ["a "], "'}</style>", ["<p>"]),
    "conditions by elements": shape("<style>", ["@media (width:#Npx){p{display:none}}"], "</style>", ["<p>a"]),
    "backtracking selector": shape("<style>x " + "div " * 12 + "p{color:#fff}</style>" + "<div>" * 60, ["<p>a"]),
    "sibling selectors": shape("<style>x~p~p,p:has(~x),p:nth-last-of-type(2){display:none}</style>", ["<p>a"]),
    "doubling variables": shape(
        "<style>p{--0:a;",
        *(f"--{n + 1}:var(--{n})var(--{n});" for n in range(40)),
        "color:var(--40)}</style>",
        ["<p>a"],
    ),
    "large stylesheet": shape("<style>", [".a#N{color:##N;margin:0 auto}"], "</style><p>a"),
    "many stylesheets": shape(["<style>p{color:##N}</style><p>a"]),
    "nested rules": shape("<style>", ["@media all{"], "</style><p>a"),
    "nested selectors": shape("<style>", [":not("], "a", [")"], "{color:red}</style><p>a"),
    "nested brackets": shape('<p style="color:', ["calc("], '">a'),
    "unfinished declarations": shape("<style>p{", ["a:b{}"], "</style><p>a"),
    "selectors by address": shape("<style>", ["p,"], "p{background-image:url(cid:", ["%41"], ")}</style><p>a"),
    "one long style reopened": shape('<p><b style="font-family:' + "a," * 2500 + 'a">a', ['<p style="color:##N">a']),
    "nested floats": shape("<div style=float:left>" * 200, ["<b>a</b> "]),
    "cells in a link": shape("<a href=//a.example><table>", ["<td> <img alt=a> "]),
    "long number": shape('<p style="font-size:', ["9"], 'px">&#', ["1"], ";"),
}
#: These go in the text body too.
PIECES = ["<a ", "<a href=x>a", "<style>", "a.", "{{", "<!--", "</", "&#", "url( ", "\u200d", "<p style='/*", "a@"]
RUNS = dict(
    itertools.chain(
        ((f"{piece!a} repeated", shape([piece])) for piece in PIECES),
        ((f"{piece!a} drawn out", shape(piece, [piece[-1]])) for piece in PIECES if len(piece) > 1),
    )
)
RUNS["marks out of order"] = shape("a", ["\u0301"], ["\u0316"])
RUNS["letters that decompose to marks"] = shape("a", ["\u0f73\uff9e"])
RUNS["digits"] = shape("<p>", ["1"])
SHAPES = ORDINARY | HOSTILE | RUNS


def _peak_bytes():
    return memory("self", "VmHWM") * 2**20


def measure(name):
    rewritten(warm := email(html=newsletter(2000)))
    screened(warm)
    idle = _peak_bytes()
    for size in SIZES:
        html = SHAPES[name](size)
        action = email(text=html if name in RUNS else "", html=html)
        started = time.process_time()
        reading = screened(action).reading
        search.words("", reading.words)
        rewritten(action)
        yield {"seconds": time.process_time() - started, "bytes": _peak_bytes() - idle, "whole": reading.whole}


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print(json.dumps(list(measure(sys.argv[1]))))
