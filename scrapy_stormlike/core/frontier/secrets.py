"""The salt of a crawl's masks."""

from scrapy_stormlike.stores.base import Store
from scrapy_stormlike.utils.urls.redaction import SECRETS

SALT = "salt"


def agree_on_salt(store: Store) -> None:
    store.swap_value(SALT, SECRETS.salt, None)
    if salt := store.get_value(SALT).data:
        SECRETS.adopt_salt(salt)
