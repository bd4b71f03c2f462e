"""Left alone, Scrapy downloads the public suffix list when it meets its first cookie."""

from scrapy.downloadermiddlewares import cookies
from tldextract import TLDExtract

from scrapy_stormlike._internals import require


def use_bundled_suffix_list() -> None:
    require(cookies, "_split_domain")
    cookies._split_domain = TLDExtract(
        suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True
    )
