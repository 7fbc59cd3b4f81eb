"""A baseline written as a rule over named features, such as `yu_su > 5 and cont_words == 0`."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.evaluation.condition import Condition, parse_condition
from torchmedieval.features.featuriser import Featuriser
from torchmedieval.features.matrix import dense_part
from torchmedieval.system.parallel import ordered_map

# A name and the comparison after it, which tell a rule from a model's path.
CONDITION = re.compile(r"[\s(]*([^\s<>=!]+)\s*(?:[<>=!]=|[<>=])\s*-?\.?\d")


@dataclass(frozen=True)
class Rule:
    """Where its condition holds, it predicts the positive class."""

    featuriser: Featuriser
    condition: Condition

    def decide(self, table: pa.Table) -> np.ndarray:
        x, names = self.featuriser.transform(table)[0], self.featuriser.names
        dense = np.asarray(dense_part(x))
        return self.condition.holds(lambda name: dense[:, names.index(name)]).astype(np.int64)

    def decide_all(self, examples: LabelledRows) -> np.ndarray:
        return np.concatenate(list(ordered_map(self.decide, examples.batches())))


def parse_rule(text: str, featuriser: Featuriser) -> Rule:
    return Rule(featuriser, parse_condition(text, featuriser.names, "rule", "named feature"))
