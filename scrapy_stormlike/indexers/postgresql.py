"""A PostgreSQL table, searched through a `tsvector`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from scrapy_stormlike.indexers.sql import SqlIndexer
from scrapy_stormlike.indexers.text import tokens


def _vector(column: str, length: int, weight: str) -> str:
    """Punctuation goes first: the parser would keep `a.b` and `a/b` whole, and skip `<a>`."""
    text = f"left(coalesce({column}, ''), {length})"
    words = (
        f"regexp_replace({text}, '[!-/:-@\\[-`\\x7b-~\\u00a1-\\u00bf\\u2010-\\u205e]', ' ', 'g')"
    )
    return f"setweight(to_tsvector('simple', {words}), '{weight}')"


class PostgresqlIndexer(SqlIndexer):
    like = "ILIKE"
    schema = (
        "CREATE TABLE {table} (id text PRIMARY KEY, suffix text, mark text, url text, title text, "
        "fields text, other_text text, content text, words tsvector GENERATED ALWAYS AS "
        # A vector holds a megabyte at most.
        f"({_vector('title', 2000, 'A')} || {_vector('other_text', 100_000, 'C')} || "
        f"{_vector('content', 300_000, 'D')}) STORED)",
        "CREATE INDEX ON {table} USING gin (words)",
    )

    def matches(self, words: Sequence[str]) -> tuple[str, list[str]]:
        query = (
            "SELECT id, ts_rank(words, query, 1) + ts_rank(ts_filter(words, '{a}'), query, 1) "
            f"AS score FROM {self.table}, plainto_tsquery('simple', ?) query WHERE words @@ query"
        )
        return query, [" ".join(token for word in words for token in tokens(word))]

    def blames_document(self, error: Any) -> bool:
        # Bad data, a limit such as a vector's size, a user's own constraint.
        return (getattr(error, "sqlstate", None) or "").startswith(("22", "54", "23"))
