"""URLs that nobody named, and that are only tried."""

GUESSED = "guessed"
"""A second value of `isSitemap`, with which it is stored and passes through redirects."""

WRONG_GUESS = "wrong guess"
"""A visit that ends with this cause is not counted, and its row is removed."""
