import unicodedata
from dataclasses import replace
from random import Random

import pytest

from torchmedieval.corpus.abbreviation import (
    abbreviated,
    expanded,
    mark_expansions,
    respaced,
    training_copies,
    unexpanded_copies,
)
from torchmedieval.corpus.manifest import File, Part
from torchmedieval.formats import hsms

TILDES, MACRONS, BARE = 4, 0, 1  # seeds that draw each convention
MARKUP = "q<ue> no<n> p<er>dio & q<u><<i>>en n<uest>ro <con>sejo cap<itu>lo au<er> ell<os>"
FILE = File("o/r", "", "path", 0, "", False)
OLD = Part(FILE, "work", "castilian", "1250", "1300", "", "palaeographic", "train", "hsms")


def marked(markup):
    return hsms.clean(mark_expansions(markup))


@pytest.mark.parametrize(
    ("seed", "expected"),
    [
        (TILDES, "q̃ nõ ꝑdio ⁊ qͥen nr̃o ꝯsejo cap̃lo aũ elł"),
        (MACRONS, "q̄ nō ꝑdio ⁊ qͥen nr̄o ꝯsejo cap̄lo aū elł"),
        (BARE, "q no pdio & qien nro sejo caplo au ell"),
    ],
)
def test_expansions_are_undone_in_each_convention(seed, expected):
    assert abbreviated(marked(MARKUP), Random(seed)) == unicodedata.normalize("NFC", expected)


@pytest.mark.parametrize(
    "markup", [MARKUP, "fi-\nzo ta<n>-\nto des-<con>tar", "{RUB. an~o d<e> <c>'ielo} (q<ue>) e"]
)
def test_the_marks_do_not_change_the_expanded_text(markup):
    assert expanded(marked(markup)) == hsms.clean(markup)


def test_only_marked_passages_are_copied_and_they_keep_their_dates():
    texts = [marked(f"{word} dixo {n}") for n in range(200) for word in ("q<ue>", "que")]
    copies = list(unexpanded_copies((OLD, text) for text in texts))
    assert 25 < len(copies) < 55
    assert {(copy.style, copy.copied) for copy, _ in copies} == {("unexpanded", "1300")}
    assert not any("que" in text for _, text in copies)


@pytest.mark.parametrize(
    ("changes", "is_copied"),
    [
        ({"composed": "1600"}, True),
        ({"composed": "", "variety": "latin"}, True),
        ({"composed": "1900"}, False),
        ({"composed": "", "variety": "other"}, False),
        ({"composed": "1600", "style": "abbreviated"}, False),
        ({}, False),
    ],
)
def test_other_old_texts_are_abbreviated_as_the_marked_ones_are(changes, is_copied):
    part = replace(OLD, work="plain", **changes)
    passages = [(OLD, marked("q<ue> dixo")), *((part, f"que vino {n}") for n in range(200))]
    copies = [text for copy, text in training_copies(passages) if copy.work == "plain"]
    assert (50 < len(copies) < 90) if is_copied else not copies
    assert all(text.startswith("q") and "que" not in text for text in copies)


def test_loose_spacing_joins_and_splits_words_and_keeps_every_letter():
    text = "de la cibdat e de los caualleros " * 20
    copies = [respaced(text, Random(seed)) for seed in range(20)]
    assert {copy.replace(" ", "") for copy in copies} == {text.replace(" ", "")}
    assert {"dela", "cibdat", "cib", "dat"} <= set(" ".join(copies).split())
