"""Awkward pages give the same words and links here as in Chromium."""

import re
import urllib.request

import pytest

from tests.parsing.helpers import urls
from tests.support.chromium import chromium  # noqa: F401
from tests.support.web import Reply

SHADOW = "<x-a><template shadowrootmode={}>{}</template>{}</x-a>".format


def xhtml(body, head="", type="application/xhtml+xml"):
    markup = (
        f'<html xmlns="http://www.w3.org/1999/xhtml"><head>{head}</head><body>{body}</body></html>'
    )
    return Reply(markup, headers={"Content-Type": type})


# A page, its words, and the paths of its links.
PAGES = [
    ("<p>un<b>believ</b>able<br>next<table><tr><td>a<td>b</table>", "unbelievable next a b", ""),
    ("<p>one<b>two<p>three</b>four</html>five", "onetwo threefourfive", ""),
    ("<table>stray<tr><td><a href=a>cell</table>", "stray cell", "a"),
    ("<base href=/b/><a href=' x\n y#z '>one</a> <a href=..\\c>two</a>", "one two", "b/x%20y c"),
    ("<a href='?a=1&copy=2'>x</a> <a href=tel:1>y</a><base href=/q>", "x y", "q?a=1&copy=2"),
    ("one<!-- <a href=no>two</a> --> <script>'<a href=no>'</script>three", "one three", ""),
    ("<textarea><a href=no>typed</textarea>", "a href no typed", ""),
    ("<map name=m><area href=a></map>one", "one", "a"),
    ("one<iframe src=a>fallback</iframe>", "one", "a"),
    ("<frameset><frame src=a><noframes>old</noframes></frameset>", "", "a"),
    ('one<iframe srcdoc="<p>inner <a href=/a>link</a>"></iframe>two', "one inner link two", "a"),
    ("one<embed src=a><object data=b></object>", "one", "a b"),
    (SHADOW("open", "<p>walnut</p><a href=a>link</a>", ""), "walnut link", "a"),
    ("<p>one " + SHADOW("open", "<p>two</p><slot>spare</slot>", "three"), "one two three", ""),
    (SHADOW("open", "<slot name=n>spare</slot>", "<i slot=n>in</i><i>out</i>"), "in", ""),
    (SHADOW("open", "<slot>spare</slot>", ""), "spare", ""),
    (SHADOW("open", SHADOW("open", "deep", "") + "<template>no</template>", ""), "deep", ""),
    ("one<template><a href=no>two</a></template>", "one", ""),
    ("one<div hidden>two <a href=a>menu</a></div>", "one", "a"),
    ("one<p style='color:red; DISPLAY : none !important'>two", "one", ""),
    ("one<p style='visibility:hidden'>two", "one", ""),
    ("<p hidden style=display:block>one<p aria-hidden=true>two", "one two", ""),
    ("<style>.h, #i {display:none}</style>one<p class='x h'>two<p id=i>three", "one", ""),
    ("<style>.t{display:none}.on{display:block}</style><p class='t on'>a<p class=t>b", "a", ""),
    ("<style>@media print{.h{display:none}}</style><p class=h>one", "one", ""),
    (r"<style>.h{display:none}.m\:b{display:block}</style><p class='h m:b'>one", "one", ""),
    ("<style>p{color:red}.h{display:none}</style><noscript><style>.h{display:block}</style>"
     "</noscript><p class=h id=p>one<script>p.style.display='block'</script>", "one", ""),
    ("a<div id=d hidden><main>b<p hidden>c</main></div><script>d.hidden=false</script>", "a b", ""),
    ("<dialog>shut</dialog><dialog open>open</dialog>", "open", ""),
    ("one<datalist><option>two</datalist><video>three</video><canvas>four</canvas>", "one", ""),
    ("an article<noscript>Enable JavaScript</noscript><noscript>x</noscript>", "an article", ""),
    ("<svg><title>no</title><desc>no</desc><text>a</text><text>b</text></svg>", "a b", ""),
    ("<svg><a xlink:href=a><text>one</text></a></svg>", "one", "a"),
    ("<input value=a><input type=hidden value=no><input type=password value=no>", "a", ""),
    ("<input placeholder=a><input type=submit value=b><input type=radio value=no>", "a b", ""),
    ("<span style=display:block>one</span><span>two</span>", "one two", ""),
    ("Stadt&shy;bibliothek", "Stadtbibliothek", ""),
    ("biblio<wbr>thek", "bibliothek", ""),
    ("<ruby>one<rp>no</rp><rt>two</rt></ruby>", "one two", ""),
    ("<p>one<title>late</title>", "one", ""),
    (xhtml('<p>one</p><a href="a"/>two', "<title/><script/>"), "one two", "a"),
    (xhtml('<p><![CDATA[<one> two]]></p><div hidden=""/>three'), "one two three", ""),
    (xhtml('<textarea/><a href="a">one</a>', type="application/xml"), "one", "a"),
    (Reply(b"caf\xe9", headers={"Content-Type": "text/html; charset=latin1"}), "café", ""),
]  # fmt: skip

# Our words and Chromium's, where docs/parsing.md says that they differ.
DIFFERENCES = [
    ("<details><summary>one</summary>two</details>", "one two", "one"),
    ("one<p hidden=until-found>two", "one two", "one"),
    ("<body hidden>one", "one", ""),
    ("one<div hidden id=S:0>two</div>", "one two", "one"),
    ("<link rel=stylesheet href=/hide.css>one<p>two", "one two", "one"),
    ("<style>div > p {display:none}</style>one<div><p>two", "one two", "one"),
    ("<style>p::after {content:' two'}</style><p>one", "one", "one two"),
    ("<noscript>the whole article</noscript>", "the whole article", ""),
    ("one <script>document.write('two')</script>", "one", "one two"),
]

LINKS = """() => {
    const found = [];
    const walk = root => root.querySelectorAll("*").forEach(node => {
        const name = {a: "href", area: "href", frame: "src", iframe: "src", embed: "src",
                      object: "data"}[node.localName];
        const value = name && (node.getAttribute(name) ?? node.getAttribute("xlink:href"));
        if (typeof value == "string") found.push(new URL(value, node.baseURI).href);
        if (node.shadowRoot) walk(node.shadowRoot);
        if (node.srcdoc) walk(node.contentDocument);
    });
    walk(document);
    return found.filter(url => url.startsWith("http")).map(url => url.split("#")[0]);
}"""
# What is typed into a control, or hinted there, is laid out where no snapshot reaches.
CONTROLS = """() => [...document.querySelectorAll("input, textarea")]
    .filter(node => ["text", "textarea", "submit"].includes(node.type))
    .map(node => node.value || node.placeholder).join(" ")"""


def words(text):
    return sorted(re.findall(r"\w+", text))


def laid_out(tab, session):
    """The text that Chromium has drawn. Pieces that touch on a line are one word."""
    options = {"computedStyles": ["visibility"]}
    snapshot = session.send("DOMSnapshot.captureSnapshot", options)
    strings, text = snapshot["strings"], ""
    for document in snapshot["documents"]:
        layout, boxes, end = document["layout"], document["textBoxes"], None
        for n, (x, y, width, _), start, length in zip(
            boxes["layoutIndex"], boxes["bounds"], boxes["start"], boxes["length"], strict=True
        ):
            if layout["text"][n] >= 0 and strings[layout["styles"][n][0]] == "visible":
                touches = end and abs(end[0] - x) < 1 and abs(end[1] - y) < 3
                text += ("" if touches else " ") + strings[layout["text"][n]][start:][:length]
                end = x + width, y
    return text.replace("\xad", "") + " " + tab.evaluate(CONTROLS)


@pytest.fixture
def site(web):
    pages = {f"/{n}": row[0] for n, row in enumerate(PAGES + DIFFERENCES)}
    sheet = Reply("p {display: none}", headers={"Content-Type": "text/css"})
    return web.site(pages | {"/hide.css": sheet}, other=Reply())


def test_we_find_these_words_and_links(parse, site):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for n, (source, text, links) in enumerate(PAGES + [(*row[:2], "") for row in DIFFERENCES]):
        with opener.open(site.url(f"/{n}")) as response:
            page = parse(response.read(), response.url, response.headers["Content-Type"])
        expected = words(text), {site.url(f"/{link}") for link in links.split()}
        assert (words(page.text), set(urls(page))) == expected, source


@pytest.mark.browser
def test_chromium_finds_the_same(chromium, site):  # noqa: F811
    from playwright.sync_api import sync_playwright

    rows = PAGES + [(source, theirs, "") for source, _, theirs in DIFFERENCES]
    found, expected = {}, {}
    with sync_playwright() as playwright:
        rules = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {site.host}"
        tab = playwright.chromium.launch(executable_path=chromium, args=[rules]).new_page()
        session = tab.context.new_cdp_session(tab)
        for n, (source, text, links) in enumerate(rows):
            tab.goto(site.url(f"/{n}"))
            found[str(source)] = words(laid_out(tab, session)), set(tab.evaluate(LINKS))
            expected[str(source)] = words(text), {site.url(f"/{link}") for link in links.split()}
    assert found == expected
