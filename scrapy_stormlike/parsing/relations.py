"""The link relations that lead to more of a site."""

from collections.abc import Mapping

_NEIGHBOURS = {"next", "prev", "previous"}
_FEEDS = {"application/rss+xml", "application/atom+xml", "application/rdf+xml"}


def leads_to_page(link: Mapping[str, str | None], obey_nofollow: bool) -> bool:
    """Whether a `<link>` with these attributes names a next page, a translation or a feed."""
    relations = set((link.get("rel") or "").lower().split())
    if obey_nofollow and "nofollow" in relations:
        return False
    if "alternate" in relations and "stylesheet" not in relations:
        kind = (link.get("type") or "").partition(";")[0].strip().lower()
        if link.get("hreflang") or kind in _FEEDS:
            return True
    return bool(relations & _NEIGHBOURS) or "feed" in relations
