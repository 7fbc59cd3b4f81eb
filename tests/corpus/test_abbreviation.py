import unicodedata
from random import Random

import pytest

from torchmedieval.corpus.abbreviation import abbreviated, expanded, mark_expansions
from torchmedieval.corpus.build import abbreviated_copies
from torchmedieval.corpus.manifest import File, Part
from torchmedieval.formats import hsms

TILDES, MACRONS, BARE = 4, 0, 1  # seeds that draw each convention
MARKUP = "q<ue> no<n> p<er>dio & q<u><<i>>en n<uest>ro <con>sejo cap<itu>lo au<er> ell<os>"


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
    file = File("o/r", "", "path", 0, "", False)
    part = Part(file, "work", "castilian", "1250", "1300", "", "palaeographic", "train", "hsms")
    texts = [marked(f"{word} dixo {n}") for n in range(200) for word in ("q<ue>", "que")]
    copies = list(abbreviated_copies((part, text) for text in texts))
    assert 25 < len(copies) < 55
    assert {(copy.style, copy.copied) for copy, _ in copies} == {("unexpanded", "1300")}
    assert not any("que" in text for _, text in copies)
