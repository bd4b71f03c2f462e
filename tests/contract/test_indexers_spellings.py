"""Every index finds a word that a reader sees, however Unicode spells it."""

from tests.contract.test_indexers import entry, found, index, new_url, put, stored, url  # noqa: F401

# A text, and the searches that must find it and nothing else.
TEXTS = {
    "图书馆的Walnut系统今天开放。": ["walnut", "Walnut系统", "图书馆"],
    "新しいHazelを使って予約できます。": ["hazel", "予約"],
    "도서관은 Almond를 사용합니다.": ["almond"],
    "ห้องสมุดPecanเปิด": ["pecan"],
    "هَذِهِ مَكْتَبَة كَبِيرَة": ["مكتبة", "مَكْتَبَة"],
    "هذه مدرسـة أحمد": ["مَدْرَسَة", "احمد"],
    "שָׁלוֹם": ["שלום"],
    "Stadt\xadbibliothek und Wasser\u200bturm": ["stadtbibliothek", "wasserturm"],
    "an oﬃce ﬂoor": ["office", "floor"],
    "plain fjord": ["ｆｊｏｒｄ", "fj\xadord"],
    "Ｃｈｅｓｔｎｕｔ 𝐜𝐚𝐬𝐡𝐞𝐰 ｶﾀｶﾅ": ["chestnut", "cashew", "カタカナ"],
    "cafe\u0301 Straße İZMİR Łódź": ["café", "cafe", "STRASSE", "izmir", "lodz"],
    "r\xe9sum\xe9": ["re\u0301sume\u0301"],
    "\u200fAcorn™ 「beech」 🌰filbert": ["acorn", "beech", "filbert"],
    "моло\u0301ко Καλημέρα": ["молоко", "ΚΑΛΗΜΕΡΑ"],
    "यह पुस्तकालय है": ["पुस्तकालय"],
}


def test_a_word_is_found_in_any_spelling_and_stored_in_its_own(index):  # noqa: F811
    entries = [entry(f"{n:02}", content=text) for n, text in enumerate(TEXTS)]
    put(index, *entries)
    wanted = {word: [f"{n:02}"] for n, words in enumerate(TEXTS.values()) for word in words}
    assert {word: found(index, word) for word in wanted} == wanted
    assert stored(index) == [e.fields for e in entries]


def test_the_snippet_shows_the_word_as_the_page_spells_it(index):  # noqa: F811
    put(index, entry("a", content="words " * 100 + "an oﬃce " + "words " * 100))
    assert "oﬃce" in index.search("office")[0].snippet
