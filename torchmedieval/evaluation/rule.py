"""A baseline written as a rule over named features, such as `yu_su > 5 and cont_words == 0`."""

import operator
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Featuriser
from torchmedieval.system.parallel import ordered_map
from torchmedieval.training.scaling import dense_part

COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
CONDITION = re.compile(rf"\s*([^\s<>=!]+)\s*({'|'.join(COMPARISONS)})\s*(-?\d+(?:\.\d+)?)\s*")


@dataclass(frozen=True)
class Rule:
    """Conditions joined by `and` and `or`. Where it holds, it predicts the positive class."""

    featuriser: Featuriser
    alternatives: list[list[tuple[int, str, float]]]  # (column, comparison, number)

    def decide(self, table: pa.Table) -> np.ndarray:
        x = np.asarray(dense_part(self.featuriser.transform(table)[0]))
        holds = [
            np.all([COMPARISONS[sign](x[:, column], number) for column, sign, number in all_of], 0)
            for all_of in self.alternatives
        ]
        return np.any(holds, axis=0).astype(np.int64)

    def decide_all(self, examples: LabelledRows) -> np.ndarray:
        return np.concatenate(list(ordered_map(self.decide, examples.batches())))


def parse_rule(text: str, featuriser: Featuriser) -> Rule:
    def condition(part: str) -> tuple[int, str, float]:
        if not (match := CONDITION.fullmatch(part)):
            raise InputError(f"rule: cannot read {part!r}; write it as in `yu_su > 5`")
        if match[1] not in featuriser.names:
            names = ", ".join(featuriser.names) or "none"
            raise InputError(f"rule: no named feature {match[1]!r}; the model has {names}")
        return featuriser.names.index(match[1]), match[2], float(match[3])

    alternatives = [re.split(r"(?i) and ", part) for part in re.split(r"(?i) or ", text)]
    return Rule(featuriser, [[condition(part) for part in parts] for parts in alternatives])
