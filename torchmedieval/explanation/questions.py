"""What to explain. Every question is about one weighted sum of the logits: a contrast."""

from dataclasses import dataclass
from difflib import get_close_matches
from math import isfinite
from typing import Any

import numpy as np

from torchmedieval.errors import InputError
from torchmedieval.formats.columns import listing
from torchmedieval.inference.targets import Labels, Number, TwoClasses
from torchmedieval.inference.trained import Scores, TrainedModel

RUNNER_UP = "runner-up"
LOGIT, GAP, SLOPE = "logit", "gap of logits", "slope of logits"


@dataclass(frozen=True)
class Question:
    contrast: np.ndarray  # [logits]
    about: Any  # what a positive share speaks for
    against: str  # and a negative one
    quantity: str = LOGIT  # the name of the sum
    column: int = 0  # of `about`, among the classes


def ask(trained: TrainedModel, scores: Scores, label: Any = None, against: Any = None) -> Question:
    """Of one text: why `label`, or else the verdict; rather than `against`, if that is given."""
    target, classes = trained.target, trained.classes
    if isinstance(target, Number):
        value = trained.decide(scores).item() if label is None else label
        if label is not None and against is None:
            raise InputError("a value is explained against another, so give `against` too")
        return slope(target) if against is None else _two_values(target, value, against)

    ranked = np.argsort(-scores.log_probabilities[0], stable=True).tolist()
    is_named = against is not None and (against != RUNNER_UP or RUNNER_UP in classes.tolist())
    rival = find_class(classes, against) if is_named else None
    if label is not None:
        about = find_class(classes, label)
    elif isinstance(target, TwoClasses) and rival is None:
        about = 1 if against is None else int(trained.decide(scores)[0])
    else:
        about = next((column for column in ranked if column != rival), ranked[0])
    if against is not None and rival is None:
        rival = next((column for column in ranked if column != about), about)
    if rival == about:
        raise InputError(f"{classes[about]} cannot be explained against itself")

    name, own = classes.item(about), 1.0 * (np.arange(len(classes)) == about)
    if isinstance(target, TwoClasses):
        return Question(own[1:] - own[0], name, str(classes[1 - about]), column=about)
    if rival is None:
        others = f"not {name}" if isinstance(target, Labels) else "the other classes"
        return Question(own, name, others, column=about)
    own[rival] = -1
    return Question(own, name, str(classes[rival]), GAP, about)


def slope(target: Number) -> Question:
    """How far the least-squares line through the bins' logits rises, from first bin to last."""
    places = np.linspace(-0.5, 0.5, target.n_logits)
    return Question(places / (places @ places), "higher values", "lower values", SLOPE)


def _two_values(target: Number, *given: Any) -> Question:
    """The logit of one value less that of another, each interpolated between its two bins."""
    centres, values = target.classes, []
    for value in given:
        try:
            values.append(float(value))
        except (TypeError, ValueError):
            raise InputError(f"this model gives a number, so name a value, not {value!r}") from None
        if not isfinite(values[-1]):
            raise InputError(f"{value} is no value that this model gives")
    bins = np.arange(len(centres))
    places = np.interp(values, centres, bins)  # past an end, it is that end's bin
    own, other = (1 - np.abs(bins - places[:, None])).clip(0)
    about, against = map(short_value, np.interp(places, bins, centres))
    return Question(own - other, about, against, GAP)


def find_class(classes: np.ndarray, label: Any) -> int:
    names = list(map(str, classes.tolist()))
    if str(label) in names:
        return names.index(str(label))
    if label in classes.tolist():  # 1.0 for 1
        return int(classes.tolist().index(label))
    close = get_close_matches(str(label), names)
    hint = f"did you mean {listing(close)}?" if close else f"it has {listing(names)}"
    raise InputError(f"the model has no class {str(label)!r}; {hint}")


def short_value(value: float) -> str:
    """A year without decimals, and a grade or a share with three digits."""
    return f"{value:.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
