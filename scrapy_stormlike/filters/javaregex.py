"""Java's regular expressions, translated for the `regex` package and for RE2."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from scrapy_stormlike.filters.javachars import MAX_NESTING, PatternError, Scanner, literal

MAX_SIZE = 200_000
"""Characters in one pattern once counted repeats are written out, as `regex` does."""

_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))
_BREAKS = r"\n\r\x85\u2028\u2029"
_END = rf"(?=(?:\r\n|[{_BREAKS}])?\Z)"
_ESCAPES: dict[str, tuple[str, str | None]] = {
    "A": (r"\A", r"\A"),
    "z": (r"\Z", r"\z"),
    "Z": (_END, r"\z"),
    "b": (r"\b", r"\b"),
    "B": (r"\B", r"\B"),
    "G": (r"\G", None),
    "X": (r"\X", None),
    "R": (rf"\r\n|[\v\f{_BREAKS}]", None),
}
_REPEAT = re.compile(r"[?*+]|\{(\d{1,9})(?:,(\d{0,9}))?\}")
_FLAGS = re.compile(r"\?([idmsuxU]*)(?:-([idmsuxU]*))?([:)])")
_GROUP_NAME = re.compile(r"\?P?<([A-Za-z]\w*)>")
_BACKTRACKING_GROUP = re.compile(r"\?(?:[=!>]|<[=!])")
_NAMED_REFERENCE = re.compile(r"\\k<(\w+)>|\(\?P=(\w+)\)")
_NUMBERED_REFERENCE = re.compile(r"\\([1-9])")
_SUBSTITUTION = re.compile(r"\\(.)|\$(\d+)|\$\{(\w+)\}|([^\\$]+)|(.)", re.S | re.A)


@dataclass(frozen=True)
class Translation:
    backtracking: str
    """For `compile_backtracking`."""
    linear: str | None
    """For RE2, and right for printable ASCII text only. None if the pattern needs backtracking."""
    size: int = 1


def compile_backtracking(pattern: str) -> Any:
    import regex

    try:
        return regex.compile(f"(?-f){pattern}", regex.VERSION1, cache_pattern=False)
    except regex.error as error:
        raise PatternError(error.msg) from None


@lru_cache(maxsize=2048)
def _one_of(members: str) -> Translation:
    # RE2 has no set operations and other property names, so it gets the members one by one.
    listed = "".join(map(literal, compile_backtracking(members).findall(_PRINTABLE)))
    return Translation(members, f"[{listed}]" if listed else r"\x00")


def _joined(parts: list[Translation], separator: str = "") -> Translation:
    linear = [part.linear for part in parts if part.linear is not None]
    return Translation(
        separator.join(part.backtracking for part in parts),
        separator.join(linear) if len(linear) == len(parts) else None,
        sum(part.size for part in parts),
    )


def _enclosed(before: str, inner: Translation, after: str, *, linear: bool = True) -> Translation:
    return Translation(
        before + inner.backtracking + after,
        before + inner.linear + after if linear and inner.linear is not None else None,
        inner.size,
    )


class JavaPattern:
    """A translated pattern. Python's `(?P<name>…)` and `(?P=name)` are understood too."""

    def __init__(self, source: str, *, whole: bool = False) -> None:
        if len(source) > MAX_SIZE:
            raise PatternError(f"it is longer than {MAX_SIZE:,} characters")
        self.source = source
        self.groups = 0
        self._names: dict[str, int] = {}
        self._scanner = Scanner(source)
        parts = [self._alternatives(0)]
        if self._scanner.peek():
            raise PatternError("a ) closes nothing")
        if parts[0].size > MAX_SIZE:
            raise PatternError(f"its repeats come to more than {MAX_SIZE:,} characters")
        if whole:
            start, end = Translation(*_ESCAPES["A"]), Translation(*_ESCAPES["z"])
            parts = [start, _enclosed("(?:", parts[0], ")"), end]
        self.translation = _joined(parts)

    def substitution(self, text: str) -> list[str | int]:
        """A Java replacement string, as literal texts and group numbers."""
        parts: list[str | int] = []
        for quoted, digits, name, plain, stray in _SUBSTITUTION.findall(text):
            if stray:
                raise PatternError(f"the substitution has a stray {stray}; write \\{stray}")
            if digits:
                # "$12" is group 1 and a "2" where there is no group 12.
                length = 1
                while length < len(digits) and int(digits[: length + 1]) <= self.groups:
                    length += 1
                if int(digits[:length]) > self.groups:
                    raise PatternError(f"it has no group {digits[:length]}")
                parts += [int(digits[:length]), digits[length:]]
            else:
                parts.append(self._number_of(name) if name else quoted or plain)
        return parts

    def _number_of(self, name: str) -> int:
        if name not in self._names:
            raise PatternError(f"it has no group named {name}")
        return self._names[name]

    def _alternatives(self, depth: int) -> Translation:
        if depth > MAX_NESTING:
            raise PatternError(f"it is nested more than {MAX_NESTING} deep")
        scanner = self._scanner
        sequences: list[list[Translation]] = [[]]
        while scanner.peek() not in {"", ")"}:
            if scanner.take("|"):
                sequences.append([])
            elif atom := self._atom(depth):
                sequences[-1].append(self._repeated(atom))
        return _joined([_joined(sequence) for sequence in sequences], "|")

    def _repeated(self, atom: Translation) -> Translation:
        scanner = self._scanner
        char = scanner.peek()
        if not (repeat := scanner.match(_REPEAT)):
            if char == "{":
                raise PatternError("a { starts no repeat; write \\{")
            return atom
        low, high = int(repeat[1] or 0), repeat[2]
        if high and int(high) < low:
            raise PatternError(f"the repeat {repeat[0]} runs backwards")
        mode = "?" if scanner.take("?") else "+" if scanner.take("+") else ""
        # RE2 would read a count with a leading zero, or a huge one, as plain text.
        linear = mode != "+" and not re.search(r"[{,]0\d|\d{5}", repeat[0])
        result = _enclosed("", atom, repeat[0] + mode, linear=linear)
        # `regex` writes the least count out, and then a loop for the rest.
        return Translation(
            result.backtracking, result.linear, atom.size * (low + 1 + (char == "+"))
        )

    def _atom(self, depth: int) -> Translation | None:
        """None for flags that stand alone."""
        scanner = self._scanner
        if reference := self._reference():
            return self._folded(f"\\g<{reference}>", None)
        if scanner.peek() == "{":
            # Java takes a count without anything before it as repeating nothing.
            return Translation("(?:)", "(?:)")
        char = scanner.next()
        if char == "(":
            return self._group(depth)
        if char in "?*+":
            raise PatternError(f"a {char} has nothing to repeat; write \\{char}")
        if char in "^$":
            return _enclosed("(?:", self._line_edge(char), ")")
        if char == ".":
            breaks = r"\n" if "d" in scanner.flags else _BREAKS
            return Translation("(?s:.)" if "s" in scanner.flags else f"[^{breaks}]", ".")
        if char == "[":
            return self._set(scanner.bracketed_set())
        if char == "\\":
            if scanner.text[scanner.at : scanner.at + 1] in _ESCAPES:
                return _enclosed("(?:", Translation(*_ESCAPES[scanner.next()]), ")")
            if members := scanner.escaped_set():
                return self._set(members)
            char = scanner.escaped_char()
        return self._char(char)

    def _reference(self) -> int | None:
        scanner = self._scanner
        if found := scanner.match(_NAMED_REFERENCE):
            return self._number_of(found[1] or found[2])
        if not (found := scanner.match(_NUMBERED_REFERENCE)):
            return None
        digits = found[1]
        while scanner.peek().isdecimal() and int(digits + scanner.peek()) <= self.groups:
            digits += scanner.next()
        return int(digits)

    def _line_edge(self, char: str) -> Translation:
        multiline = "m" in self._scanner.flags
        if char == "^":
            return Translation(rf"\A|(?<=[{_BREAKS}])(?!\Z)" if multiline else r"\A", r"\A")
        return Translation(rf"(?=[{_BREAKS}]|\Z)" if multiline else _END, r"\z")

    def _folded(self, backtracking: str, linear: str | None) -> Translation:
        folds = "i" in self._scanner.flags
        return Translation(f"(?i:{backtracking})" if folds else backtracking, linear)

    def _set(self, members: str) -> Translation:
        return _one_of(self._folded(members, None).backtracking)

    def _char(self, char: str) -> Translation:
        flags = self._scanner.flags
        text = literal(char)
        if "i" in flags and char.isalpha():
            if flags & {"u", "U"}:
                return self._set(text)
            if char.isascii():
                text = f"[{char}{char.swapcase()}]"
        return Translation(text, text if char.isascii() else r"\x00")

    def _group(self, depth: int) -> Translation | None:
        scanner = self._scanner
        outer_flags = scanner.flags
        opening, linear = "(", True
        if found := scanner.match(_FLAGS):
            scanner.flags = (outer_flags | set(found[1])) - set(found[2] or "")
            if found[3] == ")":
                return None
            opening = "(?:"
        elif found := scanner.match(_BACKTRACKING_GROUP):
            opening, linear = "(" + found[0], False
        else:
            self.groups += 1
            if found := scanner.match(_GROUP_NAME):
                if self._names.setdefault(found[1], self.groups) != self.groups:
                    raise PatternError(f"two groups are named {found[1]}")
            elif scanner.peek() == "?":
                raise PatternError("Java has no such kind of group")
        inner = self._alternatives(depth + 1)
        if not scanner.take(")"):
            raise PatternError("a ( is not closed")
        scanner.flags = outer_flags
        return _enclosed(opening, inner, ")", linear=linear)
