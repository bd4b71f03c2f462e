"""Sitemap extensions as metadata, under StormCrawler's names."""

from __future__ import annotations

from scrapy_stormlike.model import Metadata, iso
from scrapy_stormlike.parsing.dates import epoch_ms


def _named(names: str, **renamed: str) -> dict[str, str]:
    return {name: name for name in names.split()} | renamed


CONTAINERS = {
    "image": _named("loc caption geo_location title license"),
    "news": _named("name language genres publication_date title keywords stock_tickers"),
    "video": _named(
        "thumbnail_loc title description content_loc player_loc expiration_date rating view_count "
        "publication_date family_friendly category gallery_loc requires_subscription uploader "
        "duration",
        tag="tags",
        price="prices",
        live="is_live",
        restriction="countries",
        platform="platforms",
    ),
}
_COMMA_SEPARATED = {"genres", "keywords", "stock_tickers"}
_YES_OR_NO = {"family_friendly", "requires_subscription", "is_live"}
_FROM_ATTRIBUTE = {"gallery_loc": ("title", "gallery_title"), "uploader": ("info", "uploader_info")}


def add_element(
    metadata: Metadata, container: str, name: str, attributes: dict[str, str], text: str
) -> None:
    """Note one child of an `image`, `news` or `video` element."""
    key = CONTAINERS[container].get(name)
    if key is None or not text:
        return
    values = [text]
    if key in _COMMA_SEPARATED:
        values = [value.strip() for value in text.split(",") if value.strip()]
    elif key in _YES_OR_NO:
        values = ["true" if text.lower() in {"yes", "true"} else "false"]
    elif key.endswith("_date") and (date := epoch_ms(text[:100])) is not None:
        values = [iso(date)]
    elif key == "prices":
        values = [f"{text} {attributes.get('currency', '')}".strip()]
    elif key in {"countries", "platforms"}:
        denied = attributes.get("relationship", "").lower() == "deny"
        key, values = f"{'restricted' if denied else 'allowed'}_{key}", text.split()
    elif key in _FROM_ATTRIBUTE:
        attribute, other_key = _FROM_ATTRIBUTE[key]
        if attribute in attributes:
            metadata.setdefault(f"VIDEO.{other_key}", []).append(attributes[attribute])
    metadata.setdefault(f"{container.upper()}.{key}", []).extend(values)


def add_link(metadata: Metadata, attributes: dict[str, str]) -> None:
    """Note an `xhtml:link`."""
    for name, value in attributes.items():
        if not name.startswith("xmlns"):
            key = "LINKS.href" if name == "href" else f"LINKS.params.{name}"
            metadata.setdefault(key, []).append(value)
