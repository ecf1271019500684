"""What a template or a program left in a text that was meant for a person. Code that is shown on purpose is not."""

import re
from collections.abc import Iterator
from html.entities import html5

from sendlatch._message.patterns import deferred

_FIELD = (
    "name|firstname|lastname|surname|date|time|address|number|title|amount|price|company|organi[sz]ation|email|phone"
    "|link|url|position|role|city|signature|recipient|sender|customer|client|product|placeholder|todo|tbd|information"
)
# [Sender Name] and [insert a greeting], but not [EXTERNAL], [Customer Portal], [Save the date] or the key <Enter>.
_BLANK = (
    rf"(?i:(?:(?:insert|enter)[\ _-](?!key\b)|your\ (?!order|account|ticket|request))[\w\ ',./-]{{1,60}}"
    rf"|(?:(?!(?:the|new|external|view|no|this)\b)[a-z'\u2019/]{{1,20}}[\ _-]){{0,3}}"
    rf"(?:{_FIELD})(?:\ here|,\ \w{{1,10}})?"
    r"|(?:name|date)\ of\ [\w\ ]{1,30}|first|last|object\ object)"
)
_PLACEHOLDER = deferred(
    rf"""(?x) \{{\{{[^{{}}\n]{{0,60}}\}}\}} | \{{%[^%\n]{{0,60}}%\}} | <%=?[^%\n]{{1,60}}%>
    | \{{(?<![\\^_]\{{)(?:[A-Za-z_][\w.-]{{2,40}}|{_BLANK})\}}
    | %\(\w{{1,40}}\)s | %(?<!\w%)%?(?![A-F\d]{{2}}%)[A-Za-z]\w{{3,40}}%%?(?![\w\\]) | \*\|\w{{1,40}}\|\*
    | \[(?<![\w\]]\[){_BLANK}\](?![(\[]|:\ http) | <<?{_BLANK}>>? | «(?:[A-Z][a-z]+_?){{2,4}}»
    | \\n | \\u[\da-fA-F]{{4}} | \\U000[\da-fA-F]{{5}} | \\x[\da-fA-F]{{2}}
    """
)
_TAGS = (
    "a|b|i|u|p|br|hr|em|strong|span|div|font|img|ul|ol|li|h[1-6]|table|tbody|thead|tr|td|th|html|head|body|style|center"
    "|blockquote|pre|code|sup|sub|small|meta|script|section|header|footer"
)
_MARKUP = deferred(
    rf"""(?xi) (?: <(?:{_TAGS})(?:\ ?/?|\s[\w:-]{{1,30}}=[^<>]{{0,500}}+)> | </[a-z][\w:-]{{0,30}}>
    | <!\[CDATA\[ | <!doctype\ html | <!-- | <\?xml | &(?:\#\d{{1,7}}|\#x[\da-f]{{1,6}}|[a-z][a-z\d]{{1,9}});
    )(?!\ (?:tag|element|entity))"""
)
_FENCED = deferred(r"(?ms)^[ \t>]*+(```|~~~).*?(?:^[ \t>]*+\1|\Z)|`[^`\n]{1,300}`")
_HUNK = deferred(r"(?m)^(?:> ?)*+@@ -\d[^\n]*+(?:\n(?:> ?)*+(?:[-+ \\@][^\n]*+|\r?(?=\n)))*+")
# Words in which a backslash or a brace is at home: Windows paths, TeX, and the routes of an API.
_NOT_PROSE = deferred(
    r"(?<!\w)[A-Za-z]:\\\S*+|(?<!\S)(?:\\\\|\.\\|%\w++%\\)\S++"
    r"|\\[a-z]{3,20}\{\S*+|\b(?:GET|POST|PUT|PATCH|DELETE) /\S*+"
)
_CODE_LINE = deferred(
    r"""(?x) ^[\s>]*+ (?: (?:def|const|var|function|echo|printf|sed|awk|curl|\#include)[ ]
    | (?:import|export)\ \{ | return\ (?:f?["'<(]|\S+$) | let\ \w+\ =
    | \$\  | [\w.\[\]]++\ [-+:]?=\  | "[\w-]++":\  | [\w.]++\(.*\)[;:]?\s*+$ )
    | (?:\);|\ \{)\s*+$"""
)
# A block that a colon introduces. A body that is merely indented came from a string in a program.
_INDENTED = deferred(r":(?:\r?\n(?:(?: {2}|\t).*+|(?=\r?\n)))++")


def placeholders(text: str) -> list[str]:
    """Blanks that were never filled in, and escapes that were never decoded."""
    if not any(map(text.__contains__, "{[<%\\|«")) or not _PLACEHOLDER.search(text):
        return []
    return list(_outside_code(_PLACEHOLDER, text))


def markup(text: str) -> list[str]:
    """Tags and entities, which a recipient of plain text sees as they are."""
    if not ("<" in text or "&" in text) or not _MARKUP.search(text):
        return []
    found = _outside_code(_MARKUP, _INDENTED.sub("", _HUNK.sub("", text)))
    return [mark for mark in found if mark[0] != "&" or mark[1] == "#" or mark[1:] in html5]


def _outside_code(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    prose = _NOT_PROSE.sub("", _HUNK.sub("", _FENCED.sub("", text)))
    for line in prose.split("\n"):
        if (found := pattern.findall(line)) and not (len(line) < 300 and _CODE_LINE.search(line)):
            yield from found
