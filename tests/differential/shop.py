"""A site whose products, prices, tokens and sessions change every night."""

import base64
import io
import json
import random
import threading
import uuid
from http.cookies import SimpleCookie
from urllib.parse import parse_qsl, urlsplit

from PIL import Image

from tests.support.web import Hit, Reply, redirect

PAGE_SIZE = 3


def links(kind, *targets):
    return "".join(f'<a class="{kind}" href="{target}">{kind}</a>' for target in targets)


def as_json(data):
    return Reply(json.dumps(data), headers={"Content-Type": "application/json"})


class Shop:
    """It can be made to stall after a number of answers, which is where a crawl is killed."""

    def __init__(self, web):
        self._web, self._lock = web, threading.Lock()
        self.url = web.site(other=self._gated(self._answer)).url("")
        self._left, self._gate = None, threading.Event()
        self.stalled = False
        self.open(night=0)

    def open(self, night):
        self.night, self.token, self.answered = night, f"token{night}", 0
        self.products = sorted(random.Random(night).sample(range(12), 8 + night % 2))
        self._sessions, self._failed = {}, set()

    def stall_after(self, answers):
        self._left, self._gate, self.stalled = answers, threading.Event(), False

    def release(self):
        """Hang up on the requests that were stalled."""
        self._left = None
        self._gate.set()

    def proxy(self, banned=False):
        def answer(hit):
            return Reply("banned", 403) if banned else self._answer(hit)

        return self._web.site(other=self._gated(answer)).url("")

    def zyte_api(self):
        return self._web.site(other=self._gated(lambda hit: extract(hit, self._answer))).url()

    def _gated(self, answer):
        def serve(hit):
            with self._lock:
                if self._left is None or self._left > 0:
                    self._left = self._left and self._left - 1
                    self.answered += 1
                    return answer(hit)
                self.stalled, gate = True, self._gate
            gate.wait()
            return iter(())

        return serve

    def _answer(self, hit):
        url = urlsplit(hit.path)
        name, *arguments = url.path.replace(".", "_").strip("/").split("/")
        if (view := getattr(self, f"get_{name}", None)) is None:
            return Reply("missing", 404)
        hit.query = dict(parse_qsl(url.query))
        return view(hit, *map(int, arguments))

    def _price(self, number):
        return 10 * number + (self.night if number % 2 else 0)

    def _page(self, number):
        """A page's products, and whether more follow."""
        end = (number + 1) * PAGE_SIZE
        return self.products[end - PAGE_SIZE : end], end < len(self.products)

    def _list(self, number, list_url, product_url):
        products, has_more = self._page(number)
        found = links("product", *map(product_url.format, [*products, self.products[0]]))
        return found + links("next", *[list_url.format(number + 1)] * has_more)

    def _user(self, hit):
        cookie = SimpleCookie(hit.headers["Cookie"] or "").get("session")
        return self._sessions.get(cookie.value, "expired") if cookie else None

    def get_robots_txt(self, hit):
        return f"User-agent: *\nDisallow: /product/11\nSitemap: {self.url}/sitemap.xml\n"

    def get_list(self, hit, number):
        return f"<h1>Night {self.night}</h1>" + self._list(number, "/list/{}", "/product/{}")

    def get_signed(self, hit, number):
        query = f"?token={self.token}"
        return self._list(number, "/signed/{}" + query, "/product/{}" + query)

    def get_product(self, hit, number):
        return f"<h1>Café {number}</h1><b>{self._price(number)}</b>"

    def get_part(self, hit, number, part):
        return f"<b>{self._price(number) + part}</b>"

    def get_token(self, hit):
        return self.token

    def get_stock(self, hit, number):
        return as_json({"stock": self._price(number), "token": hit.headers["X-Token"]})

    def get_login(self, hit):
        if self._user(hit) == "expired":
            return Reply("expired", 403)
        if hit.method == "GET":
            return f'<form method="post"><input name="csrf" value="{self.token}"></form>'
        form = dict(parse_qsl(hit.body.decode()))
        if form["csrf"] != self.token:
            return Reply("forged", 403)
        self._sessions[session := uuid.uuid4().hex] = form["user"]
        return redirect("/members/0", **{"Set-Cookie": f"session={session}; Path=/"})

    def get_members(self, hit, number):
        return self._list(number, "/members/{}", "/offer/{}")

    def get_offer(self, hit, number):
        return f"<h1>{number} for {self._user(hit)}</h1><b>{self._price(number)}</b>"

    def get_api(self, hit):
        products, has_more = self._page(json.loads(hit.body)["page"])
        found = [{"id": number, "price": self._price(number)} for number in products]
        return as_json({"products": found, "more": has_more})

    def get_sitemap_xml(self, hit):
        entries = (f"<sitemap><loc>{self.url}/sitemaps/{n}</loc></sitemap>" for n in range(3))
        return f"<sitemapindex>{''.join(entries)}</sitemapindex>"

    def get_sitemaps(self, hit, number):
        entries = (f"<url><loc>{self.url}/product/{n}</loc></url>" for n in self._page(number)[0])
        body = f'<?xml version="1.0"?><urlset>{"".join(entries)}</urlset>'
        return Reply(body, headers={"Content-Type": "application/xml"})

    def get_manual(self, hit, number):
        return Reply(f"Manual {number}", headers={"Content-Type": "text/plain"})

    def get_photo(self, hit, number):
        Image.new("RGB", (4, 4), (20 * number, 0, 0)).save(photo := io.BytesIO(), "PNG")
        return Reply(photo.getvalue(), headers={"Content-Type": "image/png"})

    def get_unreliable(self, hit, number):
        match (number + self.night) % 5:
            case 0:
                return Reply("gone", 404)
            case 1:
                return Reply("broken", 500)
            case 2:
                return redirect(f"/product/{number}", 301)
            case 3 if number not in self._failed:
                self._failed.add(number)
                return Reply("busy", 502)
        return self.get_product(hit, number)

    def get_app(self, hit, number):
        show = f"document.body.innerHTML = '{self.get_product(hit, number)}'"
        return f'<link rel="icon" href="data:,"><button onclick="{show}">Show</button>'


def extract(hit, answer):
    """What Zyte API replies when it is asked for a page's body."""
    url = json.loads(hit.body)["url"]
    body = answer(Hit("GET", url, hit.headers, b"", hit.at))
    return as_json(
        {
            "url": url,
            "statusCode": 200,
            "httpResponseBody": base64.b64encode(body.encode()).decode(),
            "httpResponseHeaders": [{"name": "Content-Type", "value": "text/html; charset=utf-8"}],
        }
    )
