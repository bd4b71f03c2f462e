"""A form login, and the session that it gives this process."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from lxml.html import FormElement
from scrapy import Request
from scrapy.http import HtmlResponse, Response, TextResponse
from scrapy.http.cookies import CookieJar
from scrapy.http.request import NO_CALLBACK

from scrapy_stormlike.core.policy.logouts import says_logout
from scrapy_stormlike.core.policy.secrets import site_of
from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.settings.login import LOGIN
from scrapy_stormlike.utils.urls import redact, resolve
from scrapy_stormlike.utils.urls.redaction import SECRETS

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

OWN_KEY = "_stormlike_login"

_MOST_REDIRECTS = 10
_META = dict.fromkeys(
    "allow_offsite dont_cache dont_merge_cookies dont_obey_robotstxt dont_redirect dont_retry "
    f"handle_httpstatus_all {OWN_KEY}".split(),
    True,
)


class LoginUnavailable(ConnectionError):
    """The site cannot log anybody in just now. The page that needed it is retried."""


def _failure(problem: str) -> ConfigError:
    return ConfigError(redact(f"{LOGIN.full_name}: {problem}"))


def location_of(response: Response) -> str | None:
    location = response.headers.get(b"Location") if 300 <= response.status < 400 else None
    return resolve(response.url, location.decode(errors="replace")) if location else None


class Session:
    """Its cookies stay in memory, so each worker logs in by itself. Use `Runtime.shared`."""

    def __init__(self, crawler: Crawler) -> None:
        login = LOGIN(crawler.settings)
        assert login is not None
        self._crawler, self._login, self._site = crawler, login, site_of(login.url)
        self._lock = asyncio.Lock()
        self._error: ConfigError | None = None
        self.jar = CookieJar()
        self.number = 0
        """Grows with each login."""
        self.is_open = False
        self.witness: str | None = None
        """A page that shows the sign of success for as long as the session lasts."""
        self.logouts: set[str] = set()

    def covers(self, url: str) -> bool:
        return site_of(url) == self._site

    def is_login_page(self, url: str) -> bool:
        return self._login.is_page(url)

    def shows_success(self, response: Response) -> bool:
        if not isinstance(response, TextResponse) or response.status >= 300:
            return False
        sign = self._login.success
        if sign in response.text:
            return True
        is_html = isinstance(response, HtmlResponse)
        return is_html and sign in " ".join(response.xpath("string()").get("").split())

    def form_in(self, response: Response) -> FormElement | None:
        """The form with all the fields. One to register has more for passwords."""
        if not isinstance(response, HtmlResponse):
            return None
        forms = [form.root for form in response.xpath("//form")]
        fitting = [form for form in forms if set(self._login.fields) <= set(form.inputs.keys())]
        return min(fitting, key=lambda form: len(_password_names(form)), default=None)

    def note_logouts(self, response: Response) -> None:
        for link in response.xpath("//a[@href]") if isinstance(response, HtmlResponse) else ():
            node = link.root
            labels = node.text_content(), node.get("title", ""), node.get("aria-label", "")
            href = node.get("href").partition("#")[0].strip()
            # One that leads nowhere is run by a script.
            if href and any(map(says_logout, labels)) and (url := resolve(response.url, href)):
                self.logouts.add(url)

    async def is_alive(self) -> bool:
        return self.witness is not None and self.shows_success(
            await self._fetch(self.witness, self.jar)
        )

    async def open(self) -> None:
        """Log in, once for all who ask meanwhile. Raises ConfigError if the site says no."""
        async with self._lock:
            if self._error is None and not self.is_open:
                try:
                    await self._log_in()
                except ConfigError as error:
                    # Trying a wrong password again could lock the account.
                    self._error = error
            if self._error is not None:
                raise self._error

    async def _log_in(self) -> None:
        login, jar = self._login, CookieJar()
        page = await self._fetch(login.url, jar)
        if (form := self.form_in(page)) is None:
            names = (
                sorted(set(page.xpath("//form//@name").getall()))
                if isinstance(page, HtmlResponse)
                else []
            )
            raise _failure(
                f"{page.url} (HTTP {page.status}) has no form with the fields "
                f"{', '.join(login.fields)}. Its fields are: {', '.join(names) or 'none'}."
            )
        assert isinstance(page, HtmlResponse)
        for name in _password_names(form) & login.fields.keys():
            SECRETS.add(name, login.fields[name])
        values = [(k, v) for k, v in form.form_values() if k not in login.fields]
        for button in form.xpath(".//input[@type='submit'] | .//button[not(@type!='submit')]")[:1]:
            if (name := button.get("name")) and name not in login.fields:
                values.append((name, button.get("value", "")))
        body = urlencode(
            [*values, *login.fields.items()], encoding=page.encoding, errors="xmlcharrefreplace"
        )
        action = page.urljoin(target) if (target := form.get("action", "").strip()) else page.url
        answer = await self._fetch(action, jar, body, page.url)
        if not self.shows_success(answer):
            raise _failure(
                f"the login failed, since {answer.url} (HTTP {answer.status}) does not show "
                f"{login.success!r}. Check the fields' values, and that text."
            )
        self.note_logouts(answer)
        # A greeting may be shown only once.
        if not self.number and self.shows_success(await self._fetch(answer.url, jar)):
            self.witness = answer.url
        self.jar, self.number, self.is_open = jar, self.number + 1, True
        self._crawler.stats.inc_value("stormlike/logins")

    async def _fetch(
        self, url: str, jar: CookieJar, form: str | None = None, referer: str = ""
    ) -> Response:
        """Redirects are followed here, so that no queue or store sees the form."""
        for _ in range(_MOST_REDIRECTS):
            request = Request(url, NO_CALLBACK, meta=_META, priority=1000)
            if form is not None:
                request = self._post(request, form, referer)
            jar.add_cookie_header(request)
            response = await self._crawler.engine.download_async(request)
            jar.extract_cookies(response, request)
            if response.status >= 500 or response.status == 429:
                raise LoginUnavailable(f"{redact(url)} answered HTTP {response.status}")
            if (target := location_of(response)) is None:
                break
            url, form = target, form if response.status in {307, 308} else None
        return response

    def _post(self, request: Request, form: str, referer: str) -> Request:
        is_downgrade = self._login.url.startswith("https:") and not request.url.startswith("https:")
        if is_downgrade or not self.covers(request.url):
            raise _failure(
                f"the form goes to {request.url}, but the password is only sent to the site of "
                f"{self._login.url}, and as safely."
            )
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "Origin": "/".join(referer.split("/", 3)[:3]),
            "Referer": referer,
        }
        return request.replace(method="POST", body=form, headers=headers)


def _password_names(form: FormElement) -> set[str]:
    return {field.name for field in form.inputs if field.get("type", "").lower() == "password"}
