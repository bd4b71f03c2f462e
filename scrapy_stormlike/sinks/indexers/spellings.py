"""One plain spelling for all the ways in which Unicode can write a word.

An index keeps a text as it is, and beside it the plain spellings of its words. So no server needs
an analyser of ours, and all find the same.
"""

from __future__ import annotations

import unicodedata
from functools import lru_cache

import regex

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: a word can hide within a run of letters."""

# Accents, Hebrew and Arabic vowel marks, the tatweel, and what is never drawn. The marks of
# other scripts, such as Devanagari, are letters to their readers.
_OPTIONAL = regex.compile(
    r"[[\p{Mn}&&[\u0300-\u08ff\u1ab0-\u1aff\u1dc0-\u1dff]]\u0640\p{Default_Ignorable_Code_Point}]",
    regex.V1,
)
_SEPARATOR = regex.compile(r"[[\p{P}\p{S}]--\p{ASCII}]", regex.V1)
_RUN = regex.compile(rf"[{UNSPACED}]+|[^\s{UNSPACED}]+")
_IS_UNSPACED = regex.compile(f"[{UNSPACED}]")
_LETTERS = str.maketrans("ıłøđٱیىک", "ilodاييك")
_LIGATURES = {ord("æ"): "ae", ord("œ"): "oe"}
_LONGEST_CACHED = 40


def unspaced(word: str) -> bool:
    return bool(_IS_UNSPACED.search(word))


def plain_words(word: str) -> list[str]:
    """`word` in its plain spelling, parted where the script changes."""
    # A trade mark sign would become letters of the word before it.
    word = unicodedata.normalize("NFKD", word.replace("™", " ")).casefold()
    word = _OPTIONAL.sub("", word).translate(_LETTERS).translate(_LIGATURES)
    return list(_RUN.findall(_SEPARATOR.sub(" ", unicodedata.normalize("NFC", word))))


def other_spellings(*texts: str) -> str:
    """The plain spellings that an index would not find in `texts` themselves."""
    words = dict.fromkeys(
        word for text in texts if not text.isascii() for word in text.split() if not word.isascii()
    )
    found = ((_cached if len(word) <= _LONGEST_CACHED else _unlike)(word) for word in words)
    return " ".join(filter(None, found))


def _unlike(word: str) -> str:
    plain = plain_words(word)
    if plain == [word]:
        return ""
    return " ".join(part for part in plain if not (unspaced(part) and part in word))


_cached = lru_cache(20_000)(_unlike)
