"""Whether a long text is a mixture, such as an edition of a poem and its modern notes."""

import numpy as np
import pyarrow as pa

from torchmedieval.formats.arrays import from_numpy
from torchmedieval.inference.passages import MOST_WORDS, cut, score_passages, text_indices
from torchmedieval.inference.targets import Number
from torchmedieval.inference.trained import Scores, TrainedModel

LONG_TEXT = 2 * MOST_WORDS  # words; shorter texts are not cut, and so cost nothing
# A text is mixed if this share of its words is in passages that are this surely of another class.
LEAST_SHARE, SURE = 0.1, 0.85
LEAST_LISTED = 0.005
SIDES = np.array(["lower", "alike", "higher"])  # a passage's value, against its text's


def mixtures(
    trained: TrainedModel, table: pa.Table, scores: Scores
) -> list[dict[str, float] | None]:
    """For each mixed text, each class's share of its words, largest first. None for the others."""
    found: list[dict[str, float] | None] = [None] * len(table)
    long = np.flatnonzero(scores.n_words > LONG_TEXT)
    if len(long) == 0 or "text" not in table.column_names:
        return found
    passages, places = cut(table.take(from_numpy(long)) if len(long) < len(table) else table)
    texts, done, judged = long[text_indices(places)], 0, []
    for own in score_passages(trained, passages):
        whole = scores[texts[done : (done := done + len(own.logits))]]
        judged.append((*_compare(trained, own, whole), own.n_words))
    labels, differs, words = map(np.concatenate, zip(*judged, strict=True))

    names = SIDES if trained.target.kind == "number" else trained.classes
    totals = np.bincount(texts, words)
    for text in np.flatnonzero(np.bincount(texts, words * differs) > LEAST_SHARE * totals):
        rows = slice(*texts.searchsorted([text, text + 1]))
        shares = np.bincount(labels[rows], words[rows]) / totals[text]
        listed = np.argsort(-shares, stable=True)[: np.count_nonzero(shares >= LEAST_LISTED)]
        found[text] = {str(names[label]): round(shares.item(label), 3) for label in listed}
    return found


def _compare(trained: TrainedModel, own: Scores, whole: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Each passage's class, and whether that is surely not the class of its whole text."""
    if isinstance(target := trained.target, Number):
        (low, high), (lowest, highest) = (target.interval(s.logits).T for s in (own, whole))
        value, overall = trained.decide(own), trained.decide(whole)
        # Neither value is in the other's interval.
        sides = 1 + ((low > overall) & (value > highest)) - ((high < overall) & (value < lowest))
        return sides, sides != 1
    labels = trained.decide(own)
    is_sure = own.probabilities[np.arange(len(labels)), labels] >= SURE
    return labels, is_sure & (labels != trained.decide(whole))
