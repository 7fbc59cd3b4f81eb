import json
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from tests.made_up import columns, rows, train
from torchmedieval import load
from torchmedieval.inference.targets import Number, make_target
from torchmedieval.inference.trained import Scores
from torchmedieval.training.calibration import fit_calibration, shift_shapes


def temperature(logits, n_words, y):
    target = make_target("class", np.arange(max(logits.shape[1], 2)))
    scores = Scores(target, logits, n_words, n_words == 0)
    found, shift = fit_calibration(scores, y, np.ones(len(y)), shift_shapes(target))
    assert not shift.any()
    return found


@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_finds_the_temperature_that_made_the_labels(n_classes):
    random = np.random.default_rng(0)
    n_words = np.exp(random.uniform(0, 6, 30_000)).astype(int)
    logits = random.normal(size=(30_000, 1 if n_classes == 2 else n_classes))
    true = logits * (2 * (n_words / 40) ** 0.3)[:, None]
    p = expit(true * [-1, 1]) if n_classes == 2 else softmax(true, axis=1)
    y = random.multinomial(1, p).argmax(1)
    found = temperature(logits, n_words, y)
    assert (found.scale, found.power) == pytest.approx((2, 0.3), rel=0.05)
    line, longest, book = found(np.array([3, 404, 10**6]))
    assert line < longest == book


@pytest.mark.parametrize("size", [1, 2, 6, 40])
@pytest.mark.parametrize("logit", [0.5, 3, 25])
def test_rows_that_are_all_right_justify_only_so_much_certainty(size, logit):
    y, n_words = np.arange(size) % 2, 10 + np.arange(size)
    found = temperature(logit * (2.0 * y[:, None] - 1), n_words, y)
    sureness = expit(logit * found(np.array([1, 20, 10**6])))
    assert np.all((sureness > 0.5) & (sureness < 0.98))


def test_it_finds_the_shift_that_made_a_numbers_labels():
    random, target = np.random.default_rng(0), Number(np.arange(9.0), smoothing=0.01)
    logits, n_words = random.normal(size=(20_000, 9)), np.full(20_000, 40)
    true = 0.05 * (target.classes - 4) ** 2 - 0.1 * (target.classes - 4)
    y = random.multinomial(1, softmax(2 * (logits + true), axis=1)).argmax(1).repeat(2)
    scores, weights = Scores(target, logits, n_words, n_words == 0), np.ones(20_000)
    found, shift = fit_calibration(scores, y.reshape(-1, 2), weights, shift_shapes(target))
    assert found.scale == pytest.approx(2, rel=0.05)
    np.testing.assert_allclose(shift, true, atol=0.03)


def test_a_saved_model_gives_the_numbers_that_calibration_measured(tmp_path):
    def dated(records):
        return [row | {"label": {"old": 1300, "new": 1900}[row["label"]]} for row in records]

    held_out = dated(rows(400, ("old", "old", "old", "new"), noise=0.8, seed=1))
    (tmp_path / "held.jsonl").write_text("\n".join(map(json.dumps, held_out)))
    settings = {"data.target": "number", "data.validation": str(tmp_path / "held.jsonl")}
    run = train(tmp_path, dated(rows(400, noise=0.8)), settings | {"calibrate": True})
    values, wanted = load(run.folder).predict(columns(held_out)[0]), columns(held_out)[1]
    assert values.mean() == pytest.approx(np.mean(wanted), abs=10)
    measured = run.splits["validation"].scores
    np.testing.assert_allclose(values, run.trained.decide(measured), rtol=1e-5)


def test_a_model_that_is_always_wrong_is_not_turned_around():
    y = np.arange(50) % 2
    found = temperature(1 - 2.0 * y[:, None], np.full(50, 9), y)
    assert 0 < found.scale < 0.2
    assert found.power == 0


def test_a_cross_fitted_temperature_holds_for_a_line_and_for_a_text(tmp_path):
    settings = {"features.ngrams": {"bits": 14, "passage_words": 6, "train_on_passages": True}}
    settings |= {"calibrate": True, "data.folds": 2, "penalty.alpha": 100}
    classifier = load(train(tmp_path, rows(1500, noise=0.6), settings).folder)
    plain = copy(classifier)
    plain.trained_ = replace(classifier.trained_, temperature=None)
    texts, labels = columns(rows(2000, noise=0.6, seed=1))
    for length in (4, 40):
        cut = [" ".join(text.split()[:length]) for text in texts]
        accuracy = classifier.score(cut, labels)
        after, before = (accuracy - c.predict_proba(cut).max(1).mean() for c in (classifier, plain))
        assert abs(after) < min(0.06, before / 2)
