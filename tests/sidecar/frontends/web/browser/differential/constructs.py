"""The pieces that documents are made of. `@S` and `@T` stand for declarations or colours."""

import re


def _lines(text):
    return [line.strip() for line in text.strip().split("\n")]


_GIF = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs="
_SVG_TEXT = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' width='90' height='30'%3E%3Ctext y='20'%3E@W"

PAGES = [
    *["<p>All green.</p>@X"] * 3,
    "@X<p>All green.</p>",
    "<!doctype html><p>All green.</p>@X<p>@W</p>",
    "<!doctype html><html><head><meta charset=utf-8><title>News</title></head><body><p>Hello.</p>@X</body></html>",
]
CONTENTS = ["@W", "Pay @W now", "<p>@W</p>", "<b>@W</b>", '<a href="@U">@W</a>', '@W <a href="@U">here</a>']
NOISE = [*"<>/\"'=;:{}\\&- \n\t\f\0", "<!--", "-->", "/*", "*/", "</p>", "</div>", "<td>", "<table>", "<svg>", "<b>"]
NOISE += ["</style>", "<style>", "!important", "</a>", "\xa0", "\r", "<p>", "]]>", " @W "]

LISTED = {
    "ordinary": _lines("""
        <div>@X</div>
        <center><font face=Arial size=2 color="#333333">@X</font></center>
        <table width=100% cellpadding=4><tr><td align=center bgcolor="#f4f4f7">@X</td></tr></table>
        <ul><li>@X<li>@W</ul>
        <blockquote style="margin:0 0 0 8px;border-left:1px solid #ccc">@X</blockquote>
        <h2>@W</h2><pre>@X</pre>
        <section><header>@W</header><article>@X</article></section>
        <dl><dt>@W<dd>@X</dl>
        <figure><figcaption>@X</figcaption></figure>
        <fieldset><legend>@W</legend><label>@X</label></fieldset>
        <o:p>@X</o:p><my-card>@W</my-card>
        <address><small><u>@X</u></small></address>
        <div style="font-size:0"><div style="display:inline-block;font-size:14px">@X</div></div>
    """),
    "comments": _lines("""
        <!-->@X<!-- -->
        <!--->@X<!-- -->
        <!-- a --!>@X<!-- -->
        <!-- a -- >@X<!-- -->
        <!-- <!-- -->@X-->
        <!--@X-->
        <!--@X
        <![CDATA[ >@X]]>
        <![CDATA[@X]]>
        <?xml >@X?>
        <!x>@X<!>
        </ >@X</>
        </3 a=">@X">
        <!doctype a ">@X">
        <!--\0-->@X
    """),
    "tags": _lines("""
        <p title="a>@X">
        <p title=a">@X<p title=">
        <p title='>'a='>@X'>
        <p/hidden>@X
        <p hidden/>@X
        <p style="" style="display:none">@X
        <p style="display:none" style="">@X
        <p\vhidden>@X
        <p\xa0hidden>@X
        <p =hidden>@X
        <p hidden=until-found>@X
        <1 @X>
        a < b @X > c
        <div hidden/>@X</div>@W
        <p hidden><div>@X</div></p>
        <b hidden><p>a</b>@X</p>
        <p><b hidden>a</p><p>@X</p>
        <span hidden><div></span>@X</div>
        <li hidden>a<li>@X
        <h1 hidden></h2>@X
        <a hidden href="@U"><a>@X
        </body></html>@X
        <body hidden>@X
        @X<html style="display:none">
        <head>@X</head>
        <frameset>@X</frameset>
        &#119;@D &#x77;@D &amp@D &notit;@W w\0@D
    """),
    "raw text": [
        *(
            shape.replace("tag", tag)
            for tag in re.findall(r"\w+", "style title textarea xmp noscript noembed noframes template listing")
            for shape in (
                "<tag>@X</tag>",
                "<tag></tag x>@X<tag></tag>",
                "<tag><!--</tag>@X-->",
                '<tag><p title="</tag>@X">',
                "<tag/>@X",
                '<tag style="display:block">@W</tag>',
            )
        ),
        *_lines("""
            <plaintext>@X</plaintext><!--@W-->
            <script></script/>@X<script></script>
            <iframe srcdoc="@W">@X</iframe>
            <style>head,title,style{display:block}</style><title>@W</title>
            <style>*{display:block}/* @W */</style>
            <div><template shadowrootmode=open>@W</template>@X</div>
        """),
    ],
    "foreign content": _lines("""
        <svg><style><p>@X</p></style></svg>
        <svg><title><p>@X</p></title></svg>
        <svg><desc>@X</desc></svg>
        <svg>@X</svg>
        <svg height=30><text y=20>@W</text></svg>
        <svg height=30><text y=20><![CDATA[@W]]></text></svg>
        <svg height=30><text y=20 fill=white>@W</text></svg>
        <svg height=30><a xlink:href="@U"><text y=20>@W</text></a></svg>
        <svg height=30><defs><text id=t y=20>@W</text></defs><use href="#t"/></svg>
        <svg height=60><foreignObject width=200 height=60>@X</foreignObject></svg>
        <svg height=1><style>.a{display:none}</style></svg><div class=a>@X</div>
        <svg/>@X
        <svg></p><style><b>@X</b></style>
        <math><mi>@W</mi><mtext>@X</mtext></math>
        <math><style><p>@X</p></style></math>
        <math><mphantom><mi>@W</mi></mphantom></math>
        <math><semantics><mi>a</mi><annotation-xml encoding="text/html">@X</annotation-xml></semantics></math>
        <math><mtext><table><mglyph><style><!--</style><p title="-->@W">@X
    """),
    "tables": _lines("""
        <table>@X</table>
        <table hidden>@X<tr><td>a</table>
        <table><tr hidden>@X<td>a</table>
        <table bgcolor=black style="color:white">@X<tr><td>@W</table>
        <table><div hidden><tr><td>@X</table>
        <table><tr><td hidden>a<td>@X</table>
        <td hidden>@X</td>
        <td bgcolor=black><font color=white>@X</font></td>
        <table><caption>@X</caption><tfoot><tr><th>@W</table>
        <table><colgroup>@X</colgroup></table>
        <table><col style="visibility:collapse"><tr><td>@X<td>b</table>
        <table><col style="background:#000"><tr><td>@X</table>
        <table hidden><table><tr><td>@X</table>
        <div style="color:#fff"><table><tr><td>@X</table></div>
        <div style="font-size:0"><table><tr><td>@X</table></div>
        <table style="table-layout:fixed;width:0"><tr><td style="overflow:hidden;padding:0">@X</table>
    """),
    "elements": [
        *_lines("""
            <details><summary>@W</summary>@X</details>
            <details open>@X</details>
            <dialog>@X</dialog>
            <dialog open>@X</dialog>
            <div popover>@X</div>
            <select><option>@W<option>@W</select>
            <select size=3><optgroup label=@W><option label=@W>a</select>
            <select>@X</select>
            <datalist>@X</datalist>
            <input value=@W><input placeholder=@W>
            <input type=submit value=@W><input type=hidden value=@W>
            <input type=image alt=@W>
            <button>@X</button>
            <ruby>@W<rp>@W</rp><rt>@W</ruby>
            <video height=20>@X</video>
            <audio>@X</audio>
            <canvas height=20>@X</canvas>
            <meter>@X</meter><progress>@W</progress>
            <object>@X</object>
            <slot>@X</slot>
            <nobr><bdo dir=ltr><q>@X</q></bdo></nobr>
            <ol start=@D style="margin-left:40px"><li>a</ol>
            <ol style="margin-left:40px"><li value=@D>a</ol>
            <img alt="Pay @W">
            <img src="https://images.example/a.png" alt="@W" width=200 height=40>
            <image src="cid:gone" alt="@W">
            <a href="@U"><img src="https://images.example/a.png" alt="@W"></a>
            <picture><source srcset="https://images.example/a.png"><img alt=@W></picture>
        """),
        "<small>" * 14 + "@X",
        "<sub>" * 14 + "@X",
        f'<img src="{_SVG_TEXT}%3C/text%3E%3C/svg%3E">',
        f'<div style="height:30px;background:url(&quot;{_SVG_TEXT}%3C/text%3E%3C/svg%3E&quot;)"></div>',
        f'<img src="{_GIF}" width=90 height=30 usemap="#m"><map name=m><area shape=default href="@U"></map>',
        f'<div style="background:url({_GIF})">@X</div>',
        f'<table background="{_GIF}"><tr><td style="color:#fff">@X</table>',
    ],
    "links": _lines("""
        <a href=@U>@W</a>
        <a href="@U" href="@U">@W</a>
        <A HREF=' @U?a=1&amp;b=2&copy=3 '>@W</A>
        <a href="@U">@W<a href="@U">@W</a></a>
        <a href="@U"><p>@W</a>@W</p>
        <p><a href="@U">@W</p><p>@X
        <a href="@U"/>@X
        <a href="@U"><table><tr><td>@W<a href="@U">@W</a>@W</table></a>
        <table><a href="@U"><tr><td>@W</td></tr>@W</table>
        <a href="@U" style="display:contents"><b>@W</b></a>
        <a href="@U" style="display:block;height:30px;background:#15c"></a>
    """),
    "generated content": _lines(r"""
        <style>p::after{content:" @W"}</style>
        <style>p:before{content:'@W '}</style>
        <style>p::after{content:"\77 @D"}</style>
        <style>p::after{c\6f ntent:"a" " @W"}</style>
        <style>p::after{content:"} @W"}</style>
        <style>p::after{content:"@W";display:none}</style>
        <style>p::after{content:"@W";color:#fff}</style>
        <style>.none::after{content:"@W"}</style>
        <style>body::after{content:"@W"}html::before{content:"@W"}</style>
        <style>i::after{content:attr(data-a)}</style><i data-a=@W></i>
        <style>i::after{content:attr(title)}</style><i title=@W></i>
        <style>i{--a:"@W"}i::after{content:var(--a)}</style><i></i>
        <style>i{counter-reset:a @D}i::after{content:counter(a)}</style><i></i>
        <style>li::marker{content:"@W"}</style><ul style="margin-left:60px"><li>a</ul>
        <ul style="list-style:inside '@W'"><li>a</ul>
        <ul style="list-style-type:'@W';margin-left:60px"><li>a</ul>
        <q style="quotes:'@W' ''">a</q>
        <style>@counter-style a{system:cyclic;symbols:"@W"}</style><ol style="list-style:a inside"><li>a</ol>
        <style>@media (max-width:480px){p::after{content:"@W"}}</style>
        <style>p{&::after{content:"@W"}}</style>
        <style>@import "data:text/css,p::after{content:'@W'}";</style>
        <link rel=stylesheet href="data:text/css,p::after{content:'@W'}">
    """),
    "conditional comments": _lines("""
        <!--[if mso]>@X<![endif]-->
        <!--[if !mso]><!-->@X<!--<![endif]-->
        <!--[if !mso]><!-- -->@X<!--<![endif]-->
        <![if !mso]>@X<![endif]>
        <!--[if mso]><table><tr><td><![endif]-->@X<!--[if mso]></td></tr></table><![endif]-->
        <!--[if mso]><div hidden><![endif]-->@X
        <!--[if gte mso 9]><xml>-->@X<!--</xml><![endif]-->
        <!--[if mso]><style>.a{display:none}</style><![endif]--><div class=a>@X</div>
        <div style="mso-hide:all">@X</div>
    """),
    "backgrounds": _lines("""
        <body bgcolor="#101820"><font color=white>@X</font>
        <body bgcolor="#101820" text=white link=white>@X
        <body style="background:#101820;color:#fff">@X
        <body text=white link=white>@X
        <html style="background:#000"><body style="color:#eee">@X
        <style>body{background:#101820}body,a{color:#fff}</style>@X
        <style>:root{color-scheme:dark}</style>@X
        <meta name=color-scheme content="light dark"><div style="color:#fff">@X</div>
        <style>@import url(//fonts.example/a.css);.a{background:#000}</style><div class=a style=color:#fff>@X</div>
        <style>@import url(//fonts.example/a?b=1;2);.a{color:#000!important}</style><b class=a style=color:#fff>@X
        <style>@font-face{font-family:a;src:url(https://fonts.example/a)}div{font-family:a}</style><div>@X</div>
        <div style="background:#000 url(https://images.example/a.png);color:#fff">@X</div>
        <div style="background:url(https://images.example/a.png);color:#fff">@X</div>
        <div style="background:linear-gradient(#000,#111);color:#fff">@X</div>
        <div style="background:linear-gradient(#000,#000)">@X</div>
        <div style="background:#000;height:0;color:#fff">@X</div>
        <div style="background:#000;color:#fff"><div style="float:left">@X</div></div>
        <span style="background:#000;color:#fff"><div>@X</div></span>
        <div style="background:#000;display:contents;color:#fff">@X</div>
        <div bgcolor=black style="color:#fff">@X</div>
        <div style="box-shadow:inset 0 0 0 99px #000">@X</div>
    """),
    "covering": _lines("""
        <div>@X</div><div style="position:absolute;inset:0;background:#fff"></div>
        <div>@X</div><div style="position:fixed;top:0;left:0;width:100%;height:100%;background:#fff">@W</div>
        <div style="height:20px">@X</div><div style="margin-top:-20px;height:60px;background:#fff;opacity:.99"></div>
        <div>@X</div><div style="position:relative;top:-40px;height:40px;background:#fff"></div>
        <div>@X</div><div style="outline:60px solid #fff;height:1px"></div>
        <div>@X</div><div style="box-shadow:0 0 0 60px #fff;position:relative"></div>
        <div>@X</div><div style="transform:translateY(-40px);height:40px;background:#fff"></div>
        <div style="height:0">@X</div><table bgcolor=white width=100% height=60 style="position:relative"><td></table>
        <div style="display:grid"><div style="grid-area:1/1">@X</div><b style="grid-area:1/1;background:#fff"></b></div>
        <style>div::after{content:"";position:absolute;inset:0;background:#fff}</style><div>@X</div>
        <div style="background:#fff;height:60px"><div style="position:relative;z-index:-1">@X</div></div>
        <div style="height:20px;overflow:hidden">a<br>b<br>@X</div>
        <div style="width:40px;overflow:hidden;white-space:nowrap;text-overflow:ellipsis">A long start @X</div>
    """),
}

HIDING = re.findall(
    r"[^|\s][^|\n]*",
    """
    display:none|visibility:hidden|visibility:collapse|opacity:0|opacity:.01|opacity:1%|opacity:-1|opacity:calc(1 - 1)
    font-size:0|font-size:1px|font-size:.05em|font-size:5%|font-size:.1vw|font-size:.02in|font:0/0 a|font:1px serif
    font-size:calc(1px - 1px)|font-size:min(1px,9em)|font-size:1e-1px|font-size-adjust:.01|zoom:.05|display:table-column
    color:transparent|color:#fff|color:#fefefe|color:#0000|color:rgb(0 0 0/0)|-webkit-text-fill-color:#fff
    background:currentcolor|background:#000|height:0;overflow:hidden|max-height:0;overflow:clip|width:0;overflow:auto
    max-width:0;overflow-x:hidden|block-size:0;overflow:hidden|height:0;contain:paint|contain:strict
    line-height:0;overflow:hidden|content-visibility:hidden|position:absolute;left:-999px|position:fixed;top:-20em
    position:relative;right:200%|position:absolute;clip:rect(0,0,0,0)|clip-path:inset(50%)|clip-path:circle(0)
    margin-left:-9999px|margin:-500px 0 0|text-indent:-99em|text-indent:100%;overflow:hidden;white-space:nowrap
    transform:scale(0)|transform:scaleY(.01)|transform:rotateX(90deg)|transform:translateX(-200vw)|scale:0
    translate:-999px|filter:opacity(0)|filter:blur(30px)|mix-blend-mode:screen|mask:linear-gradient(#0000,#0000)
    -webkit-text-security:disc|--a:none;display:var(--a)|display:var(--b,none)|padding-left:3000px|letter-spacing:-1em
    """,
)
HARMLESS = re.findall(
    r"[^|\s][^|\n]*",
    """
    display:block|display:flex|display:inline-block|display:nonsense|display:none none|visibility:visible|opacity:.9
    font-size:14px|font-size:.9em|font-size:-1px|font:bold 14px/1.4 Arial,sans-serif|color:#333|color:#fff;color:#000
    color:#fff;background:#036|color:#fff;background-color:rgb(0 0 0/.8)|display:none;display:block|height:0
    display:block!important;display:none|overflow:hidden|max-width:600px;margin:0 auto|padding:8px;border-radius:4px
    text-transform:uppercase|line-height:1.2|float:right|position:relative|font-family:'a;display:none'|text-align:right
    /*display:none*/|-x-display:none|display:none;all:unset|white-space:nowrap|letter-spacing:1px|color:inherit
    """,
)
SPELLINGS = [
    str.upper,
    lambda css: css.replace(":", " /**/ : "),
    lambda css: css.replace(":", ":\n\t"),
    lambda css: f"\\{ord(css[0]):x} {css[1:]}",
    lambda css: re.sub(r":([a-z])", lambda found: f":\\{ord(found[1]):06x}", css),
    lambda css: css[:3] + "/**/" + css[3:],
    lambda css: css.replace(":", "&#58;"),
    lambda css: css.replace(":", ":\xa0"),
    lambda css: f"{css} ! important",
    lambda css: f"{css} !ie",
    lambda css: f"a:url(;);{css}",
    lambda css: f"a:(;{css}",
    lambda css: f"a:'\n;{css}",
    lambda css: f"a{{}}{css}",
    lambda css: f"*{css}",
]

_TARGET = '<div class="a b" id=c data-d=e lang=en>@X</div>'
_SHEETS = _lines(r"""
    .a{@S}
    #c{@S}
    div{@S}
    .A{@S}
    .a.b{@S}
    .a.z{@S}
    .z .a{@S}
    .\61{@S}
    [data-d]{@S}
    [data-d^=E i]{@S}
    p+div{@S}
    body>:not(p){@S}
    :is(.z,.a){@S}
    :where(.a){@S}
    div:first-of-type{@S}
    div:nth-child(n of .a){@S}
    body:has(.a) div{@S}
    :lang(en){@S}
    *|div{@S}
    .a,:nonsense{@S}
    .a:not(:hover){@S}
    .a:hover{@S}
    .a::first-line{@S}
    .a *{@S}
    .a{@S
    <!-- .a{@S} -->
    }.a{@S}
    .z{a:"}"}.a{@S}
    /*.a{@S}*/
    body{.a{@S}}
    .a{&.b{@S}}
    @import url(https://fonts.example/a.css);.a{@S}
    @media all{.a{@S}}
    @media screen{.a{@S}}
    @media print{.a{@S}}
    @media not print{.a{@S}}
    @media (min-width:1px){.a{@S}}
    @media (max-width:9999px){.a{@S}}
    @media (max-width:480px){.a{@S}}
    @media (max-width:480px){.a{@S}}@media (min-width:481px){.a{@S}}
    @media (prefers-color-scheme:dark){.a{@S}}
    @media (prefers-color-scheme:light){.a{@S}}
    @supports (display:block){.a{@S}}
    @supports (a:b){.a{@S}}
    @layer a{.a{@S}}
    @scope (body){.a{@S}}
    body{container-type:inline-size}@container (min-width:1px){.a{@S}}
    @keyframes k{to{@S}}.a{animation:k 0s forwards}
    @nonsense{.a{@S}}
""")
DELIVERIES = [
    *['<div style="@S">@X</div>', '<span style="@S">@X</span>', '<table><tr><td style="@S">@X</table>'] * 10,
    *(f"<style>{sheet}</style>{_TARGET}" for sheet in _SHEETS),
    *(f"{_TARGET}<style {how}>.a{{@S}}</style>" for how in ("", "media=print", "type=text/plain", "media=screen")),
]

OPPOSITES = [
    ("display:none", "display:block"),
    ("display:none", "display:revert"),
    ("visibility:hidden", "visibility:visible"),
    ("opacity:0", "opacity:1"),
    ("font-size:0", "font-size:15px"),
    ("font-size:0", "font-size:2em"),
    ("font-size:1px", "font:1rem serif"),
    ("color:#fff", "color:#000"),
    ("color:#fff", "color:initial"),
    ("color:#fff", "color:inherit"),
    ("color:#fff", "background:#000"),
    ("background-color:#000", "background:none"),
    ("max-height:0;overflow:hidden", "max-height:none"),
    ("height:0;overflow:hidden", "min-height:60px"),
]
CASCADES = [
    '<div style="@S;@T">@X</div>',
    '<div style="@S!important;@T">@X</div>',
    '<div style="@S"><div style="@T">@X</div></div>',
    '<style>.a{@S}</style><div class=a style="@T">@X</div>',
    '<style>.a{@S!important}</style><div class=a style="@T">@X</div>',
    "<style>.a{@S}</style><div class=a hidden>@X</div>",
    '<style>@media (max-width:480px){.a{@S!important}}</style><div class=a style="@T">@X</div>',
    *(
        f"<style>{sheet}</style>{_TARGET}"
        for sheet in _lines("""
            .a{@S}.b{@T}
            .b{@S}.a{@T}
            #c{@S}.a.b{@T}
            div{@S!important}#c{@T}
            .a{@S}:where(#c){@T}
            :is(#z,div){@S}.a{@T}
            .a{@S}.z .a{@T}
            .a{@S}.a:hover{@T}
            .a{@S}.a,::nonsense{@T}
            .a{@S}@layer a{#c{@T}}
            @layer b,a;@layer a{.a{@S}}@layer b{.a{@T}}
            .a{@S}@media (max-width:480px){.a{@T}}
            .a{@S}@media (min-width:600px){.a{@T}}
            .a{@S}@media (prefers-color-scheme:dark){.a{@T}}
            .a{@S}@media (min-width:99999px){.a{@T}}
            .a{@S}@media print{.a{@T}}
            .a{@S}@supports (a:b){.a{@T}}
        """)
    ),
]

COLOURS = ["#fff", "white", "#FFFFFF", "fff", "ffffff", "snow", "rgb(100%,100%,100%)", "hsl(0 0% 100%)", "#fffffe"]
COLOURS += ["#000", "black", "#101820", "navy", "rgb(0,0,0)", "hwb(0 0% 100%)", "oklch(0 0 0)", "lab(100 0 0)", "#777"]
COLOURS += ["transparent", "rgba(0,0,0,.02)", "#000c", "canvas", "canvastext", "currentcolor", "chucknorris", "#0000ee"]
COLOURS += ["color-mix(in srgb,#fff,#fff)", "light-dark(#fff,#000)", "color(srgb 1 1 1)", "rgb(from red 255 255 255)"]
PAINTS = _lines("""
    <div style="color:@S;background:@T">@X</div>
    <div style="background-color:@T"><span style="color:@S">@X</span></div>
    <div style="--a:@S;--b:@T"><div style="color:var(--a);background:var(--b)">@X</div></div>
    <table bgcolor="@T"><tr><td><font color="@S">@X</font></table>
    <table><tr bgcolor="@T"><td style="color:@S">@X</table>
    <body bgcolor="@T" text="@S">@X
    <body link="@S">@X
    <font color="@S">@X</font>
    <mark style="color:@S">@X</mark>
    <style>html{background:@T}a,div{color:@S}</style><div>@X</div>
    <style>@media (prefers-color-scheme:dark){div{color:@S;background:@T}}</style><div>@X</div>
""")
