import json

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve

from torchmedieval.datasets.rows import collect
from torchmedieval.evaluation.bootstrap import intervals, paired_test
from torchmedieval.evaluation.metrics import Predictions, measure, surest_mistakes
from torchmedieval.inference.trained import Scores

RATES = ("precision", "recall", "f_score")


def predictions(y, logits):
    y, k = np.asarray(y), max(logits.shape[1], 2)
    table = pa.table({"id": [str(row) for row in range(len(y))]})
    examples = collect([table], lambda: (y, np.arange(k)))
    decided = logits.argmax(1) if k > 2 else (logits[:, 0] > 0).astype(int)
    return Predictions(examples, Scores(logits, np.ones(len(y), int)), decided)


def noisy(k, seed, n=200):
    random = np.random.default_rng(seed)
    y = random.integers(k, size=n)
    logits = 2 * np.eye(k)[y] + random.normal(size=(n, k)) * 1.5
    return predictions(y, (np.diff(logits) + 0.01).round(1) if k == 2 else logits)  # with ties


@pytest.mark.parametrize("k", [2, 5])
@pytest.mark.parametrize(("seed", "beta"), [(0, 1), (1, 2), (2, 0.5)])
def test_every_figure_matches_scikit_learn(k, seed, beta):
    given = noisy(k, seed)
    ours, y, said, p = measure(given, beta), given.y, given.predicted, given.scores.probabilities
    assert ours["confusion"] == oracle.confusion_matrix(y, said).tolist()
    assert ours["accuracy"] == pytest.approx(oracle.accuracy_score(y, said))
    assert ours["majority_baseline"] == stats.mode(y).count / len(y)
    assert ours["log_loss"] == pytest.approx(oracle.log_loss(y, p))
    for mean in ("micro", "macro"):
        expected = oracle.precision_recall_fscore_support(y, said, beta=beta, average=mean)
        assert [ours[mean][key] for key in RATES] == pytest.approx(expected[:3])
    by_class = oracle.precision_recall_fscore_support(y, said, beta=beta)
    for key, expected in zip((*RATES, "rows"), by_class, strict=True):
        assert [row[key] for row in ours["per_class"].values()] == pytest.approx(expected)
    ranked = p[:, 1] if k == 2 else p
    assert ours["roc_area"] == pytest.approx(oracle.roc_auc_score(y, ranked, multi_class="ovr"))
    assert ours["pr_area"] == pytest.approx(oracle.average_precision_score(y, ranked))
    found, stated = calibration_curve(
        *((y, ranked) if k == 2 else (y == said, p.max(1))), n_bins=10
    )
    assert [b["frequency"] for b in ours["calibration"]] == pytest.approx(found)
    assert [b["probability"] for b in ours["calibration"]] == pytest.approx(stated)
    sizes = [b["rows"] for b in ours["calibration"]]
    assert ours["calibration_error"] == pytest.approx(np.average(abs(found - stated), 0, sizes))


def test_the_textbooks_three_classes():
    counts = np.array([[8, 10, 1], [5, 60, 50], [3, 30, 200]])  # predicted in rows
    said, y = np.divmod(np.repeat(np.arange(9), counts.ravel()), 3)
    ours = measure(predictions(y, np.eye(3)[said]))
    precisions = [
        row["precision"] for row in [*ours["per_class"].values(), ours["macro"], ours["micro"]]
    ]
    assert precisions == pytest.approx([0.4211, 0.5217, 0.8584, 0.6004, 0.7302], abs=5e-5)


def test_very_sure_texts_are_still_ranked_and_their_loss_is_finite():
    given = predictions([0, 0, 1, 1], np.array([[45.0], [800], [900], [1000]]))
    assert measure(given)["roc_area"] == 1
    assert measure(given)["log_loss"] == pytest.approx(845 / 4)
    assert [mistake["gold"] for mistake in surest_mistakes(given)] == [0, 0]


def test_what_is_undefined_is_null():
    given = predictions([0, 0, 0], np.array([[3.0, 0, 0], [3, 0, 0], [0, 3, 0]]))
    ours = json.loads(json.dumps(measure(given), allow_nan=False))
    assert ours["roc_area"] is ours["per_class"]["1"]["recall"] is None
    expected = oracle.f1_score(given.y, given.predicted, average="macro")
    assert ours["macro"]["f_score"] == pytest.approx(expected)


def test_intervals_match_scipy():
    given = noisy(3, 0, n=400)
    ours = intervals(given, np.arange(400))

    def recall(y, said, axis):
        return ((y == 1) & (said == 1)).sum(axis) / (y == 1).sum(axis)

    options = {"method": "percentile", "rng": 0, "paired": True}
    expected = stats.bootstrap((given.right,), np.mean, **options).confidence_interval
    assert ours["accuracy"] == pytest.approx(expected, abs=0.006)
    expected = stats.bootstrap((given.y, given.predicted), recall, **options).confidence_interval
    assert ours["per_class"]["1"]["recall"] == pytest.approx(expected, abs=0.01)


def test_copies_within_a_group_add_no_certainty():
    given, copies = noisy(2, 0, n=50), np.repeat(np.arange(50), 20)
    alone = intervals(given, np.arange(50))["accuracy"]
    assert intervals(given[copies], copies)["accuracy"] == pytest.approx(alone, abs=0.021)
    assert np.ptp(intervals(given[copies], np.arange(1000))["accuracy"]) < np.ptp(alone) / 3
    assert "accuracy" not in intervals(given, np.zeros(50))


def test_a_perfect_score_gets_the_exact_bound():
    given = predictions([0, 1] * 10, np.array([[-1.0], [1]] * 10))
    exact = stats.binomtest(20, 20).proportion_ci()
    assert intervals(given, np.arange(20))["accuracy"] == pytest.approx(exact)


def test_the_paired_bootstrap_counts_ties():
    ours = np.array([1, 1, 1, 0, 1, 0, 1, 1, 0, 1], bool)
    theirs = np.array([1, 0, 1, 1, 0, 1, 0, 1, 0, 0], bool)
    exact = sum(
        stats.multinomial.pmf([won, lost, 10 - won - lost], 10, [0.4, 0.2, 0.4])
        for won in range(11)
        for lost in range(11 - won)
        if won - lost >= 4
    )
    result = paired_test(ours, theirs, np.arange(10))
    assert result["difference"] == 0.2
    assert result["p"] == pytest.approx(exact, abs=0.02)
    assert paired_test(theirs, ours, np.arange(10))["p"] == pytest.approx(exact, abs=0.02)
    assert paired_test(ours, ours, np.arange(10))["p"] == 1
