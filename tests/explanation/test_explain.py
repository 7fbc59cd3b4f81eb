from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.made_up import COMMON, OWN, columns, rows
from torchmedieval import InputError, TextClassifier
from torchmedieval.inference.trained import Temperature

NAMED = {
    "yu_su": {"words": ["yuso", "suso"]},
    "f": {"pattern": "^f", "measure": "log_rate"},
    "king": {"words": ["el rey", "fútbol"], "measure": "presence"},
}
FEATURES = {
    "ngrams": {"ngrams": {"bits": 18}},
    "passages": {"ngrams": {"bits": 8, "passage_words": 4, "train_on_passages": True}},
    "words": {"ngrams": {"bits": 18, "bigrams": False, "characters": None}},
    "named": {"named": NAMED},
    "both": {"named": NAMED, "ngrams": {"bits": 14, "punctuation": False}},
}
WORDS = " ".join([COMMON, *OWN.values(), "el rey ½ q̃ ﬁn , ⁊ \n 😀 SUSO"]).split(" ")
TEXTS = st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=40).map(" ".join)


@cache
def model(features, classes=("old", "new")):
    config = {"features": FEATURES[features], "optimizer": {"epochs": 2}}
    classifier = TextClassifier(config).fit(*columns(rows(150, classes)))
    classifier.trained_ = replace(classifier.trained_, temperature=Temperature(1.7, 0.3, 20))
    return classifier


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("classes", [("old", "new"), ("old", "new", "latin")])
@given(text=TEXTS)
def test_the_shares_add_up_to_the_logit(features, classes, text):
    classifier = model(features, classes)
    found = classifier.explain(text)
    logit = classifier.decision_function([text]).max()
    total = found.bias + sum(found.features.values()) + sum(word.share for word in found.words)
    assert total == pytest.approx(logit, abs=1e-4)
    assert found.logit == logit
    assert found.label == classifier.predict([text])[0]
    assert found.weights.sum() + found.bias == pytest.approx(logit, abs=1e-4)
    assert np.all(np.diff(found.spans.ravel()) >= 0)
    assert found.text == text


def test_offsets_are_characters_of_the_text_as_given():
    words = model("ngrams").explain("😀 CABEÇA, q̃ señor").words
    assert [word.text for word in words] == ["😀", "CABEÇA", ",", "q̃", "señor"]
    assert (words[1].start, words[1].end) == (2, 8)


@pytest.mark.parametrize("features", ["ngrams", "both"])
def test_the_tokens_of_one_character_become_one(features):
    words = model(features).explain("é ½ ñ a⅓b fin").words
    assert [word.text for word in words] == ["é", "½", "ñ", "a⅓b", "fin"]


def test_a_pair_is_halved_but_not_across_passages():
    config = {"features": {"ngrams": {"bits": 18, "passage_words": 2, "characters": None}}}
    classifier = TextClassifier(config, epochs=2).fit(*columns(rows(150)))
    both, first, second = (
        [word.share for word in classifier.explain(text).words]
        for text in ("el dixo dijo el", "el dixo", "dijo el")
    )
    assert both == pytest.approx(np.array(first + second) / 2)


def test_only_the_lightest_words_are_forgotten(monkeypatch):
    from torchmedieval.explanation import top_words
    from torchmedieval.formats.texts import as_batches

    trained, texts = model("ngrams").trained_, columns(rows(40, seed=1))[0]
    batches = [*as_batches(texts[:20]), *as_batches(texts[20:])]
    every = top_words.top_words(trained, batches)[0]
    monkeypatch.setattr(top_words, "MOST_KEPT", 5)
    few = top_words.top_words(trained, batches)[0]
    heaviest = sorted(every["old"] + every["new"], key=lambda word: -abs(word.share))
    assert set(few["old"] + few["new"]) == set(heaviest[:5])


def test_a_word_gets_its_own_weight_and_its_repeats_share_it():
    classifier = model("words")
    found = classifier.explain("dixo dijo dixo zzz")
    first, modern, second, unknown = (word.share for word in found.words)
    assert first == second > 0 > modern and unknown == 0
    without = classifier.explain("yyy dijo zzz zzz")
    assert found.logit - without.logit == pytest.approx(first + second, abs=1e-6)


def test_named_features_colour_the_words_that_they_count():
    found = model("named").explain("Suso, el rey e el conde yuso")
    weights = dict(zip((word.start for word in found.words), found.weights, strict=True))
    assert weights[0] == weights[24] == pytest.approx(found.features["yu_su"] / 2)
    assert weights[6] == weights[9] == pytest.approx(found.features["king"] / 2)
    assert np.count_nonzero(found.weights) == 4


@pytest.mark.parametrize("classes", [("old", "new"), ("old", "new", "latin")])
def test_top_words_are_named_although_features_are_hashed(classes):
    top = model("ngrams", classes).top_words(columns(rows(300, classes, seed=1))[0])
    for label in classes:
        assert {word.word for word in top[label][:5]} <= set(OWN[label].split())


def test_top_words_are_the_mean_of_the_explanations_over_any_batches():
    from torchmedieval.explanation.top_words import top_words
    from torchmedieval.formats.texts import as_batches

    classifier, texts = model("ngrams"), columns(rows(20, seed=1))[0]
    batches = [*as_batches(texts[:7]), *as_batches([""]), *as_batches(texts[7:])]
    best = top_words(classifier.trained_, batches)[0]["old"][0]
    shares = [w.share for t in texts for w in classifier.explain(t).words if w.text == best.word]
    assert (best.occurrences, best.share) == (len(shares), pytest.approx(sum(shares) / 21))


def test_a_network_says_that_it_has_no_exact_explanation():
    config = {
        "features": FEATURES["words"],
        "network": {"embedding": 4},
        "optimizer": {"epochs": 1},
    }
    with pytest.raises(InputError, match="no exact explanation"):
        TextClassifier(config).fit(*columns(rows(40))).explain("dixo")
