"""Wiring of robots.txt, cookies, credentials, limits and the transport."""

from scrapy.settings import BaseSettings, default_settings

from scrapy_stormlike.addon.wiring import add_component, replace_component, suggest
from scrapy_stormlike.extensions.redaction import learn_settings, redact_log
from scrapy_stormlike.settings import crawl, fetching

_OURS = "downloadermiddlewares."
_HANDLER = "scrapy_stormlike.transport.handler.DownloadHandler"
_REPLACED = ("robotstxt.RobotsTxtMiddleware", "cookies.CookiesMiddleware")
_READY_MADE = {"cookies.CookiesMiddleware": "pagecookies.PageCookiesMiddleware"}
# Those that have nothing to do turn themselves off.
_ADDED = {
    "addresses.LocalFilesMiddleware": 60,
    "responsemetadata.ResponseMetadataMiddleware": 587,
    "contentlimit.ContentLimitMiddleware": 595,
    "metadatacookies.MetadataCookiesMiddleware": 710,
    "requestmetadata.RequestMetadataMiddleware": 720,
    "conditional.ConditionalGetMiddleware": 730,
    "proxies.ProxyMiddleware": 740,
    "auth.AuthMiddleware": 960,
}


def install(settings: BaseSettings, ready_made: bool) -> None:
    _install_redaction(settings, ready_made)
    for name in _REPLACED:
        ours = _READY_MADE.get(name, name) if ready_made else name
        replace_component(settings, f"scrapy.downloadermiddlewares.{name}", _OURS + ours)
    if ready_made:
        add_component(settings, _OURS + "revalidation.RevalidationMiddleware", 725)
        add_component(settings, "spidermiddlewares.documents.DocumentMiddleware", 40)
    for name, order in _ADDED.items():
        add_component(settings, _OURS + name, order)
    # Ahead of politeness, as a refusal costs no delay, but behind a cache, which needs no DNS.
    order = 910 if settings.getbool("HTTPCACHE_ENABLED") else 830
    add_component(settings, _OURS + "addresses.PrivateAddressMiddleware", order)
    add_component(settings, "spidermiddlewares.locallinks.LocalLinksMiddleware", 70)
    add_component(settings, "transport.resolver.DnsExpiry")
    if ready_made:
        add_component(settings, "transport.resolver.DnsThreads")
    if crawl.CONF(settings):
        suggest(settings, fetching.HEADER_METADATA.full_name, True)
    _install_transport(settings, ready_made)


def _install_redaction(settings: BaseSettings, ready_made: bool) -> None:
    redact_log()
    learn_settings(settings)
    add_component(settings, "extensions.redaction.Redaction")
    if ready_made:
        add_component(settings, "pipelines.redaction.RedactionPipeline", 10_000)


def _install_transport(settings: BaseSettings, ready_made: bool) -> None:
    for scheme in ("http", "https"):
        if scheme not in settings["DOWNLOAD_HANDLERS"]:
            settings["DOWNLOAD_HANDLERS"].set(scheme, _HANDLER, "addon")
    # Only our handler can check just the connections that carry credentials.
    if ready_made or (
        fetching.AUTH(settings) and settings["DOWNLOAD_HANDLERS"]["https"] != _HANDLER
    ):
        suggest(settings, "DOWNLOAD_VERIFY_CERTIFICATES", True)
    if settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES") and not hasattr(
        default_settings, "DOWNLOAD_VERIFY_CERTIFICATES"
    ):
        # Older versions of Scrapy lack the setting, and a project's own handler must check too.
        factory = "scrapy.core.downloader.contextfactory.BrowserLikeContextFactory"
        suggest(settings, "DOWNLOADER_CLIENTCONTEXTFACTORY", factory)
