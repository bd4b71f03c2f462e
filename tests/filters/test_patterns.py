import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_stormlike.errors import ConfigError
from scrapy_stormlike.filters import matching
from scrapy_stormlike.filters.matching import Pattern, PatternSet

# A pattern, a text in which Java finds it, and one in which it does not.
JAVA = [
    (r"a(?i)b|c", "C", "Ab"),
    (r"((?i)index)\.html", "INDEX.html", "index.HTML"),
    (r"(?i)a(?-i)b", "Ab", "AB"),
    (r"(?i)é", "é", "É"),
    (r"(?iu)é", "É", "e"),
    (r"^\w+$", "a_1", "é"),
    (r"(?U)^\w+$", "é", "-"),
    (r"(?d)a.b", "a\rb", "a\nb"),
    (r"(?x) a b  # note", "ab", "a b"),
    (r"(?<n>a|b)/\k<n>", "b/b", "a/b"),
    (r"(/[^/]+)/[^/]+\1", "/a/b/a", "/a/b/c"),
    (r"(a)\10", "aa0", "aa"),
    (r"^\p{Alpha}\p{Punct}", "a$", "é$"),
    (r"\p{L}", "é", "1"),
    (r"\p{IsLatin}", "a", "ж"),
    (r"\p{InGreek}", "λ", "a"),
    (r"\p{javaLowerCase}", "a", "A"),
    (r"\Qa.b(\E+", "a.b((", "axb("),
    (r"a\hb", "a\tb", "a\nb"),
    (r"a\Rb", "a\r\nb", "ab"),
    (r"\e\cA\x{41}\0101\u0041", "\x1b\x01AAA", "AAA"),
    (r"\Ga", "ab", "ba"),
    (r"a\z", "a", "a\n"),
    (r"a\Z", "a\n", "ab"),
    (r"a\vb", "a\nb", "a b"),
    (r"[a-z&&[^b]]", "c", "b&"),
    (r"^[a[0-9]]$", "5", "5]"),
    (r"[^a[b]]", "c", "ab"),
    (r"^[\w-.]+$", "a-b.c", "a,b"),
    (r"[]a]", "]", "b"),
    (r"(?i)[^a]", "b", "A"),
    (r"a++b|c++c", "aab", "ccc"),
    (r"(?>a|ab)c", "ac", "abc"),
    (r"(?<=a{1,3}/)x", "aa/x", "b/x"),
    (r"^a{1500}$", "a" * 1500, "a" * 1499),
]


@pytest.mark.parametrize(("source", "hit", "miss"), JAVA, ids=[row[0] for row in JAVA])
def test_java_syntax_means_the_same_in_both_engines(source, hit, miss):
    pattern = Pattern(source, "here")
    assert (pattern.search(hit), pattern.search(miss)) == (True, False)
    assert (PatternSet([pattern]).first(hit), PatternSet([pattern]).first(miss)) == (0, None)


@pytest.mark.parametrize(
    ("source", "substitution", "text", "expected"),
    [
        (r"(a)(x)?", "[$0$1$2]", "ab", "[aa]b"),
        (r"(?<n>a)", "${n}${n}", "ab", "aab"),
        (r"(a)", r"$12\?\1\$", "a", "a2?1$"),
        (r"a*", "-", "baac", "-b--c-"),
        (r"a*?", "-", "aa", "-a-a-"),
    ],
)
def test_substitutions_are_javas(source, substitution, text, expected):
    assert Pattern(source, "here").replacer(substitution)(text) == expected


@pytest.mark.parametrize(
    "source",
    [
        *re.split(" ", r"( ) [a *a a{ a{2,1} [z-a] \y \p{Nonsense} \k<n> \3 (?z) \x{110000}"),
        "(?<n>a)(?<n>b)",
        "a\\",
        pytest.param("(" * 100_000, id="deep groups"),
        pytest.param("[" * 100_000, id="deep sets"),
        pytest.param("a" * 300_000, id="long"),
        pytest.param("(" * 45 + "a" + "+)" * 45 + r"\1", id="nested loops"),
        "((a{1000}){1000}){1000}",
        5,
        re.compile("a", re.I),
    ],
    ids=str,
)
def test_a_bad_pattern_is_refused_with_its_place(source):
    with pytest.raises(ConfigError, match=r"^rules\.txt, line 3: the pattern .* is not valid"):
        PatternSet([Pattern(source, "rules.txt, line 3")])


@pytest.mark.parametrize("substitution", ["$2", "$", "${m}", "a\\"])
def test_a_bad_substitution_is_refused(substitution):
    with pytest.raises(ConfigError, match="is not valid"):
        Pattern("(a)", "here").replacer(substitution)


def test_order_holds_across_both_engines():
    patterns = PatternSet([Pattern(p, "here") for p in ["x", r"(a)\1", "a", r"(?=b)"]])
    assert [patterns.first(text) for text in ["aax", "aa", "ab", "b", "c"]] == [0, 1, 2, 3, None]
    assert patterns.all("aab") == {1, 2, 3}


def test_a_pattern_that_explodes_in_java_gets_its_answer():
    assert PatternSet([Pattern(r"^(a|aa)+$", "here")]).first("a" * 5000 + "!") is None


def test_searches_just_under_the_limit_cannot_add_up(monkeypatch):
    clock, limits = SimpleNamespace(now=1000.0), []

    def search(text, start, concurrent, timeout):
        limits.append(timeout)
        clock.now += timeout * 0.9

    monkeypatch.setattr(matching, "time", SimpleNamespace(monotonic=lambda: clock.now))
    pattern = Pattern(r"(a)\1", "here")
    pattern._compiled = SimpleNamespace(search=search)
    for pause in [0] * 1000 + [2]:
        clock.now += pause
        pattern.search("a")
    assert sum(limits[:1000]) < 2.5
    assert limits[0] == limits[-1] == pytest.approx(matching.MOST_TIME)


TOKENS = r"a B . \d \W \b ^ $ | ( ) (?i) (?: [ [^ ] && - * + ? {2} {1,2} \Q \E \p{Lower}"


@given(st.lists(st.sampled_from(TOKENS.split()), max_size=8), st.text("abAB1-&.", max_size=6))
def test_any_pattern_is_refused_clearly_or_both_engines_agree(tokens, text):
    try:
        pattern = Pattern("".join(tokens), "here")
        patterns = PatternSet([pattern])
    except ConfigError as error:
        assert "is not valid" in str(error)
    else:
        assert (patterns.first(text) == 0) == pattern.search(text)
