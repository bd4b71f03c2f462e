from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.main_content import labelled, score
from tests.parsing.helpers import urls
from tests.support.data import data_folder

MANUAL = Path("/usr/share/doc/python3.11/html")
STORY = "The river was quiet that morning, and nobody came down to the water until noon."
CHAT = "<p>Somebody else had rather a lot to say here, and went on at length about it.</p>"
MENU = "".join(f'<li><a href="/{n}">Another page, number {n}</a></li>' for n in range(8))
POST = f"<h1>Rivers</h1><p>{STORY}</p>"

LAYOUTS = [
    "<header><h1>Site</h1></header><nav>{menu}</nav><main>{post}<div id=comments>{chat}</div>"
    "</main><aside>{chat}</aside><footer>{chat}</footer>",
    "<div id=header><a href=/>Site</a></div><div class='wrap has-sidebar'><div class=post>{post}"
    "</div><ol class=commentlist>{chat}</ol><div class=right-sidebar>{chat}{menu}</div></div>",
    "<div class=sidebar><h1>Site</h1>{chat}</div><div class=content-sidebar-wrap><article>{post}"
    "<p><a href='#comments'>{n} comments</a></p><section class=comments>{chat}</section></article>",
    "<div class=layout--with-sidebar><div>{post}</div><div class=sidebar-wrapper>{chat}</div>"
    "<div class=related-posts>{chat}</div></div><div id=cookie-banner>{chat}</div>",
    "<div>{menu}</div><div>{post}</div><section><h2>{n} comments</h2>{chat}</section>",
    "<table><tr><td id=sidebar>{menu}{chat}<td>{post}<div class=comment>{chat}</div></table>",
    "<form><div role=navigation>{menu}</div><div role=main>{post}<div class=cookie-notice>We use"
    " cookies</div><h2>{n} replies</h2></div><div>{chat}{menu}</div></form>",
]


@pytest.fixture
def main(parse):
    return lambda body, **settings: parse(f"<!DOCTYPE html>{body}", TEXT="main", **settings)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n", [0, 1, 200])
def test_no_sidebar_or_comment_changes_the_text(main, layout, n):
    page = main(layout.format(post=POST, chat=CHAT * n, menu=MENU * n, n=n))
    assert (page.text, page.cuts) == (f"Rivers {STORY}", [])


def test_a_part_that_comes_twice_is_kept_once(main):
    part = f"<div><h2>Tides</h2><p>{STORY} It rained all day on the far bank.</p></div>"
    assert main(POST + part * 2).text == main(POST + part).text
    steps = f"<ol><li>{STORY} {STORY}<li>Wait.<li>{STORY} {STORY}</ol>{CHAT}{CHAT}"
    text = main(POST + steps).text
    assert (text.count(STORY), text.count("Somebody")) == (5, 2)


def test_a_forum_loses_only_the_quotes_of_its_own_posts(main):
    quotes = f"<blockquote>Ann wrote: {STORY}</blockquote><blockquote>{CHAT}</blockquote>"
    text = main(f"<main itemtype=DiscussionForumPosting>{POST}{quotes}<p>So it was.</main>").text
    assert (text.count(STORY), text.count("Somebody")) == (1, 1)


def test_only_labels_and_links_go_from_above_the_heading(main):
    text = main(f"<main><div><a href=/>Home</a> Nature</div>{CHAT}{POST}</main>").text
    assert text.startswith("Somebody else")


def test_a_button_goes_unless_it_is_part_of_a_sentence(main):
    button = "<a class=btn href=/trial>Try it</a>"
    text = main(f"<main>{POST}<div>{button}</div><div>{button} today.</div></main>").text
    assert text == f"Rivers {STORY} Try it today."


def test_links_come_from_the_whole_page(main, parse):
    body = LAYOUTS[0].format(post=POST, chat=CHAT, menu=MENU)
    assert urls(main(body)) == urls(parse(body)) != []


@pytest.mark.parametrize(
    "content",
    [
        f"<h1>Index</h1><ul>{MENU}</ul>",
        f"<h1>Index</h1><nav><ul>{MENU}</ul></nav>",
        f"{POST}<h2>See also</h2><div><ul>{MENU}</ul></div>",
        f"<div>{POST}{CHAT * 20}</div><div><pre>x = <span class=comment>1</span></pre></div>",
        f"{POST}<table><tr><th>By<th>Says<tr><td class=author>Ann<td class=comment>Yes</table>",
        f"<section id=a>{POST}<section id=comments><h2>Comments</h2>{CHAT}</section></section>",
        f"<div>{POST}{CHAT * 20}</div><div><form>$4.99, in stock</form></div>",
        f"{POST}<article>{CHAT * 20}</article>",
        f"<h1>Cats</h1><div>{'<div><a href=/a>A cat</a></div>' * 3}</div>{CHAT * 5}",
        f"{POST}<aside class=footnote>A note</aside>",
        "<h1>Lunch</h1><div class=menu><div>Soup 4</div><div>Pie 9</div></div>",
        f"<div itemtype=//schema.org/DiscussionForumPosting>{POST}<p class=comment>Yes</div>",
    ],
)
def test_what_is_the_content_stays(main, parse, content):
    assert main(f"<nav>Home</nav><main>{content}</main>").text == parse(f"<body>{content}").text


def test_pages_that_share_a_long_text_keep_their_headings(main):
    red, blue = (main(f"<div><h1>{name}</h1></div><div>{CHAT * 30}</div>") for name in "RB")
    assert red.text.startswith("R Somebody")
    assert red.content_hash != blue.content_hash


def test_a_page_without_main_content_keeps_its_text_and_says_so(main):
    page = main("<nav>Home</nav><footer>Bye <button>Go</button></footer><p hidden>secret</p>")
    assert page.text == "Home Bye Go"
    assert [(cut.cause, cut.allowed) for cut in page.cuts] == [("no main content found", True)]
    assert main("<img src=a>").cuts == []


@pytest.mark.parametrize("text_format", ["plain", "markdown"])
def test_it_is_what_a_browser_shows(main, text_format):
    body = (
        "<style>.x{display:none}</style><main><p>Was&shy;ser <b>fließ</b>t <i class=x>no</i>"
        "<ruby>漢<rt>kan</rt>字</ruby><span hidden>no</span> 😀</p></main>"
    )
    assert main(body, TEXT_FORMAT=text_format).text == "Wasser fließt 漢字 kan 😀"


def test_the_users_selectors_win(main):
    body = f"<main>{POST}</main><aside>Mine</aside>"
    assert main(body, TEXT_INCLUDE="aside").text == "Mine"
    assert main(body, TEXT_INCLUDE="#absent", TEXT_EXCLUDE="h1").text == STORY


TAGS = "main nav aside h1 h2 p a table tr th td pre ul li form header button div article"
PIECES = [f"<{end}{tag}>" for tag in TAGS.split() for end in ("", "/")]
PIECES += [
    "<div class=comments>",
    "<div class=share>",
    "<a href=#>",
    "<div id=content>",
    STORY,
    "x",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
@settings(max_examples=300, derandomize=True, deadline=None)
def test_no_page_ends_up_empty(parse, body):
    body = f"<!DOCTYPE html>{body}"
    assert bool(parse(body, TEXT="main").text) == bool(parse(body).text)


@pytest.mark.parametrize("tag", ["<div>", "<ul><li>", "<table><tr><td>", "<blockquote>"])
def test_deep_nesting(main, tag):
    assert main(f"{tag * 1500}deep", TEXT_FORMAT="markdown").text.endswith(("deep", "deep |"))


@pytest.mark.skipif(not MANUAL.is_dir(), reason="Debian's python3.11-doc is absent")
@pytest.mark.parametrize("name", ["library/index", "reference/lexical_analysis", "library/json"])
def test_the_python_manual_keeps_all_but_its_frame(parse, name):
    body = (MANUAL / f"{name}.html").read_bytes()
    whole = parse(body, TEXT_INCLUDE="[role=main]", TEXT_EXCLUDE=".headerlink")
    assert parse(body, TEXT="main").text == whole.text


def test_labelled_pages():
    assert score(labelled(data_folder("main-content"), held_out=False), "main") > 0.875


def test_a_form_that_names_the_product_stays(main):
    form = "<form><h2>Bolt M4</h2><p>40 mm</p></form>"
    letter = "<form><h2>Our letter</h2></form>"
    assert main(f"<main>{form}<p>{STORY}</p>{letter}</main>").text == f"Bolt M4 40 mm {STORY}"


def test_a_line_of_details_tells_pages_apart(main):
    page = f"<main><h1>Baker</h1><div class=job-meta>Berlin</div>{CHAT * 5}</main>"
    assert main(page)._particulars == "Berlin"
    assert not main(page.replace("Berlin", "1,204 views"))._particulars
    assert "Berlin" in main(page.replace("job-meta", "product_meta")).text


@pytest.mark.parametrize("path", ["/topic/7?page=2", "/thread?t=7", "/index.php?topic=7.15"])
def test_a_threads_replies_stay(main, path):
    thread = f"<main>{POST}<section id=comments>{CHAT}</section></main>"
    assert "Somebody else" in main(thread, url=f"http://a.test{path}").text
    assert "Somebody else" not in main(thread, url="http://a.test/topic/rivers?topic=3").text


@pytest.mark.parametrize("role", ["", "role=main"])
def test_a_short_question_stays_with_its_many_answers(main, role):
    answers = "".join(f"<div class=answer>{CHAT}<p>Yours, number {n}.</div>" for n in range(30))
    page = main(
        f"<div><h1>Rivers</h1></div><div {role}><div class=question><p>{STORY} Why was that? "
        f"{STORY}</div><div id=answers>{answers}</div><div>Ask your own</div></div>"
    )
    assert page.text.startswith(f"Rivers {STORY} Why") and page.text.endswith("number 29.")


def test_a_thread_keeps_a_signature_once(main):
    thread = "".join(f"<div><p>Reply {n}.</p><p>Thanks!</p>{CHAT}</div>" for n in range(3))
    words = "Somebody", "Reply", "Thanks"
    text = main(f"<main itemtype=DiscussionForumPosting>{thread}</main>").text
    assert [text.count(word) for word in words] == [1, 3, 3]
    assert main(f"<main>{thread}</main>", url="http://a.test/threads/").text.count("Somebody") == 3


@pytest.mark.parametrize(
    "part",
    [
        "<table><tr><td><p>{}</table>",
        "<ol><li><p>{}</ol>",
        "<ul><li><p>{}</ul>",
        "<dl><dd><p>{}</dl>",
        "<pre>{}</pre>",
        "<p>{} <a href=/picture>See</a></p>",
        "<p><code>{}</code></p>",
        "<div class=code><div class=line>{}</div></div>",
    ],
)
def test_a_thread_keeps_what_its_tables_lists_and_code_repeat(main, part):
    thread = "".join(f"<div><p>Reply {n}.</p>{part.format(STORY)}</div>" for n in range(3))
    assert main(f"<main itemtype=DiscussionForumPosting>{thread}</main>").text.count(STORY) == 3


@pytest.mark.parametrize("name", ["class=search-results", "id=searchResults"])
def test_the_results_of_a_search_are_content(main, name):
    results = f"<div class=search-box>Find</div><ul {name}>{MENU}</ul>"
    text = main(f"<main>{POST}{results}</main>").text
    assert (text.count("Another page"), "Find" in text) == (8, False)


def test_entries_with_pictures_that_fill_a_page_are_content(main):
    entries = MENU.replace("<li>", "<li><img src=a.png>")
    page = f"<main>{POST}<ul class=filter-list>{{}}</ul></main>"
    assert main(page.format(entries)).text.count("Another page") == 8
    assert "Another page" not in main(page.format(MENU)).text
    shop = f"<div class=menu>{entries}</div><div><h1>Leeds</h1><p>Open daily</p></div>"
    assert main(shop).text == "Leeds Open daily"


ABOUT = f"<div class=description><p>All about our lamps. {STORY * 4}</p></div>"
LISTING = f"<main><h1>Lamps</h1><ul>{MENU}</ul></main>"


@pytest.mark.parametrize("layout", ["<div>{}</div>" + LISTING, LISTING + "<section>{}</section>"])
def test_a_listing_keeps_its_description_from_beside_main(main, layout):
    text = main(layout.format(ABOUT)).text
    assert (text.count("Another page"), text.count("All about our lamps")) == (8, 1)
    assert STORY not in main(layout.format(ABOUT.replace("lamps", "lampshades"))).text


@pytest.mark.parametrize(
    "body",
    [
        f"{LISTING}<footer>{ABOUT}</footer>",
        f"{LISTING}<div><footer>{ABOUT}</footer></div>",
        f"{LISTING}<div><div id=comments>{ABOUT}</div></div>",
        f"{LISTING}<div class=sidebar>{ABOUT}</div>",
        f"<main><h1>Lamps</h1>{CHAT}</main><div>{ABOUT}</div>",
    ],
)
def test_other_text_beside_main_goes(main, body):
    assert "All about" not in main(body).text
