import base64
import random

import pytest

from scrapy_stormlike.parsing.language import detect, identify

ENGLISH = "The river was quiet that morning, and the children walked along it to their school. "
GERMAN = "Am Morgen war der Fluss ruhig, und die Kinder gingen an ihm entlang zu ihrer Schule. "
NOISE = random.Random(0).randbytes(3000)


@pytest.mark.parametrize("threshold", [None, 0.5])
@pytest.mark.parametrize(
    ("text", "languages"),
    [
        (ENGLISH, ["en"]),
        (GERMAN * 100, ["de"]),
        ("今天早上河水很平静，孩子们沿着河边走到学校。", ["zh"]),
        ("今日はとても良い天気ですね", ["ja"]),
        (GERMAN + "https://example.com/the/other/thing/with/these/words " * 9, ["de"]),
        (GERMAN.upper() * 3, ["de"]),
        (ENGLISH.upper() * 100, ["en"]),
        ("", []),
        ("ok", []),
        ("12.50 2031-01-01 (+49) 555 " * 200, []),
        ("!!! ??? --- 🙂 " * 200, []),
        ("https://example.com/about/the/team me@example.com", []),
        (NOISE.hex(), []),
        (base64.b64encode(NOISE).decode(), []),
        (base64.encodebytes(NOISE).decode(), []),
    ],
    ids=range(15),
)
def test_detect(text, languages, threshold):
    assert detect(text, threshold) == languages


def test_a_low_threshold_gives_several_languages_and_always_the_same():
    answers = {tuple(detect((ENGLISH + GERMAN[:60]) * 5, 0.1)) for _ in range(5)}
    assert [sorted(answer) for answer in answers] == [["de", "en"]]


@pytest.mark.parametrize(
    ("metadata", "options", "added"),
    [
        ({}, {"min_prob": 0.999}, {"lang": ["de"]}),
        ({"l": ["xx"]}, {"key": "l"}, {"l": ["xx", "de"]}),
        ({"done": ["yes"]}, {"skip": "done"}, {}),
        ({"parse.lang": ["PT-br"]}, {}, {"lang": ["pt"]}),
    ],
)
def test_identify(metadata, options, added):
    expected = metadata | added
    identify(GERMAN * 3, metadata, **options)
    assert metadata == expected
