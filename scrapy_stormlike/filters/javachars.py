"""The parts of a Java pattern that stand for one character, in the `regex` package's syntax."""

from __future__ import annotations

import re
import string
import unicodedata

MAX_NESTING = 50

_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.S)
_COMMENT = re.compile(r"(?:[ \t\n\v\f\r]|#.*)*")
_HEX = re.compile(r"x([0-9a-fA-F]{2})|x\{([0-9a-fA-F]{1,6})\}|u([0-9a-fA-F]{4})")
_OCTAL = re.compile(r"0([0-3][0-7]{2}|[0-7]{1,2})")
_CONTROL = re.compile(r"c(.)")
_NAMED = re.compile(r"N\{([^}]*)\}")
_PROPERTY = re.compile(r"([pP])(?:\{([\w= .-]+)\}|([A-Z]))")
_CLASS_ESCAPE = re.compile(r"[dDsSwWhHvV]")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_SHORTHANDS = {
    "d": "0-9",
    "s": r"\x20\t-\r",
    "w": "0-9A-Z_a-z",
    "h": r"\x20\t\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000",
    "v": r"\n-\r\x85\u2028\u2029",
}
_POSIX = {
    "Lower": "a-z",
    "Upper": "A-Z",
    "ASCII": r"\x00-\x7f",
    "Alpha": "A-Za-z",
    "Digit": "0-9",
    "Alnum": "0-9A-Za-z",
    "Punct": r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e",
    "Graph": r"\x21-\x7e",
    "Print": r"\x20-\x7e",
    "Blank": r"\x20\t",
    "Cntrl": r"\x00-\x1f\x7f",
    "XDigit": "0-9A-Fa-f",
    "Space": _SHORTHANDS["s"],
}
_JAVA_METHODS = {"javaLetterOrDigit": r"\p{L}\p{Nd}", "javaSpaceChar": r"\p{Z}"}


class PatternError(ValueError):
    """Java would refuse the pattern, or it is past one of our limits."""


def literal(char: str) -> str:
    if char.isascii():
        return char if char.isalnum() else f"\\x{ord(char):02x}"
    return f"\\U{ord(char):08x}"


def _unquote(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0]
    return "".join(f"\\x{{{ord(char):x}}}" for char in match[1])


class Scanner:
    """A position in a pattern, with the flags that hold there."""

    def __init__(self, pattern: str) -> None:
        self.text = _QUOTED.sub(_unquote, pattern)
        self.at = 0
        self.flags: frozenset[str] = frozenset()

    def peek(self) -> str:
        """The next character that counts. Empty at the end."""
        if "x" in self.flags:
            self.match(_COMMENT)
        return self.text[self.at : self.at + 1]

    def take(self, expected: str) -> bool:
        self.peek()
        found = self.text.startswith(expected, self.at)
        self.at += len(expected) * found
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def next(self) -> str:
        if self.at >= len(self.text):
            raise PatternError("it ends too early")
        self.at += 1
        return self.text[self.at - 1]

    def escaped_char(self) -> str:
        """After a backslash: the one character meant."""
        try:
            if found := self.match(_HEX):
                return chr(int(found[1] or found[2] or found[3], 16))
            if found := self.match(_NAMED):
                return unicodedata.lookup(found[1])
        except (KeyError, ValueError):
            raise PatternError("it names no character") from None
        if found := self.match(_OCTAL):
            return chr(int(found[1], 8))
        if found := self.match(_CONTROL):
            return chr(ord(found[1]) ^ 64)
        char = self.next()
        if char not in _CONTROLS and char in string.ascii_letters + string.digits:
            raise PatternError(f"\\{char} is not a valid escape")
        return _CONTROLS.get(char, char)

    def escaped_set(self) -> str | None:
        """After a backslash: the set meant, if it is one."""
        if found := self.match(_CLASS_ESCAPE):
            letter = found[0].lower()
            wide = "U" in self.flags and letter in "dsw"
            members = f"\\{letter}" if wide else _SHORTHANDS[letter]
            return f"[{members}]" if found[0].islower() else f"[^{members}]"
        if found := self.match(_PROPERTY):
            members = self._property(found[2] or found[3])
            return f"[{members}]" if found[1] == "p" else f"[^{members}]"
        return None

    def _property(self, name: str) -> str:
        if name in _POSIX and "U" not in self.flags:
            return _POSIX[name]
        return _JAVA_METHODS.get(name) or f"\\p{{{name.removeprefix('java')}}}"

    def bracketed_set(self, depth: int = 0) -> str:
        """After `[`: the set up to its `]`."""
        if depth > MAX_NESTING:
            raise PatternError(f"it is nested more than {MAX_NESTING} deep")
        negation = "^" if self.take("^") else ""
        operands = [""]
        while not (any(operands) and self.take("]")):
            if not self.peek():
                raise PatternError("a [ is not closed")
            if self.take("&&"):
                operands.append("")
            elif self.take("["):
                operands[-1] += self.bracketed_set(depth + 1)
            else:
                operands[-1] += self._member()
        if len(operands) == 1:
            return f"[{negation}{operands[0]}]"
        return f"[{negation}{'&&'.join(f'[{operand}]' for operand in operands if operand)}]"

    def _member(self) -> str:
        low = self.next()
        if low == "\\":
            if members := self.escaped_set():
                return members
            low = self.escaped_char()
        if self.peek() != "-" or self.text[self.at + 1 : self.at + 2] in {"[", "]"}:
            return literal(low)
        self.next()
        high = self.escaped_char() if self.take("\\") else self.next()
        if high < low:
            raise PatternError(f"the range {low}-{high} runs backwards")
        return f"{literal(low)}-{literal(high)}"
