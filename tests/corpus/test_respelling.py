from dataclasses import replace
from random import Random

from torchmedieval.corpus.manifest import File, Part
from torchmedieval.corpus.respelling import respelt_copies, spellings

FILE = File("owner/name", "0" * 40, "path", 0, "", False)


def test_a_word_takes_the_other_editions_spelling_and_stays_the_same_word():
    habits = spellings(["quando dixo que auia de hazer assi con la cabeça"])
    text = "Cuando dijo que había de hacer así, bajó la cabeza y no fazía nada."
    expected = "quando dixo que auia de hazer assi, bajó la cabeça y no fazía nada."
    assert habits.rewrite(text, Random(0)) == expected


def test_copies_keep_their_work_lose_their_copy_date_and_come_only_from_the_listed_styles():
    old = Part(FILE, "old", "castilian", "1335", "1450", "", "normalised", "train", "lines")
    news = Part(FILE, "news", "castilian", "2020", "2020", "", "news", "train", "lines")
    copies = list(respelt_copies([(old, "Salió dela villa"), (news, "Salió de la ciudad")]))
    assert copies == [(replace(old, style="respelt", copied=""), "salió de la villa")]
    assert list(respelt_copies([(replace(old, variety="leonese"), "Salió dela villa")])) == []


def test_texts_near_1500_also_take_old_spellings():
    old = Part(
        FILE, "old", "castilian", "1700", "", "", "golden-age-old-spelling", "train", "lines"
    )
    for composed, is_near in [("1490", True), ("1350", False)]:
        part = replace(old, work="ours", composed=composed, style="palaeographic")
        passages = [(old, "quando"), *((part, f"cuando {n}") for n in range(200))]
        copies = [text for copy, text in respelt_copies(passages) if copy.work == "ours"]
        count = sum(text.startswith("quando") for text in copies)
        assert (75 < count < 125) if is_near else count == 0
