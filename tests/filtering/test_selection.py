from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from torchmedieval.errors import InputError
from torchmedieval.filtering.selection import make_selection
from torchmedieval.inference.storage import load_model
from torchmedieval.inference.trained import Scores


def keeps(trained, labels, logits, keep=True, n_words=5):
    logits = np.array(logits, float).reshape(len(logits), -1)
    words = np.full(len(logits), n_words)
    scores = Scores(trained.target, logits, words, words == 0)
    selection = make_selection({"m": trained}, labels, not keep)
    return selection.keeps([(trained, scores)], np.arange(len(logits))).tolist()


def test_a_threshold_is_compared_on_the_logit(model):
    trained = load_model(model)
    assert keeps(trained, [("old", 1 - 1e-9)], [17, 40]) == [False, True]
    assert keeps(trained, [("new", 1 - 1e-9)], [-17, -40]) == [False, True]
    assert keeps(trained, [("old", 1)], [800]) == [False]
    assert keeps(trained, [("old", 0)], [-800]) == [True]


def test_without_a_threshold_the_models_own_applies(model):
    trained = replace(load_model(model), threshold=0.9)
    assert keeps(trained, [("old", None)], [1, 3]) == [False, True]
    assert keeps(trained, [("new", None)], [1, 3]) == [True, False]


def test_a_text_without_a_word_has_no_label(model):
    trained = load_model(model)
    for label in [("old", None), ("new", None), ("old", 0)]:
        assert keeps(trained, [label], [-5, 5], n_words=0) == [False, False]
        assert keeps(trained, [label], [-5, 5], keep=False, n_words=0) == [True, True]


def test_any_of_several_labels_matches_by_its_softmax(model_of_three):
    trained, logits = load_model(model_of_three), np.random.default_rng(0).normal(size=(200, 3))
    p = dict(zip(trained.classes, softmax(logits, axis=1).T, strict=True))
    expected = (p["old"] >= 0.3) | (p["latin"] >= 0.6)
    assert keeps(trained, [("old", 0.3), ("LATIN", 0.6)], logits) == expected.tolist()


@pytest.mark.parametrize("threshold", [-0.1, 90, float("nan")])
def test_a_threshold_is_a_probability(model, threshold):
    with pytest.raises(InputError, match="from 0 to 1"):
        make_selection({"m": load_model(model)}, [("old", threshold)])
