"""The ways of training that a config leaves to validation: each α, and each recipe of `tune`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from torchmedieval.config.settings import Config, DataConfig, NgramConfig
from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Featuriser
from torchmedieval.inference.targets import SMOOTHING
from torchmedieval.training.few_texts import with_windows_settled
from torchmedieval.training.recipe import Recipe, choose_recipe

# What `tune` tries. Those with the same features are side by side, so that they can share them.
RECIPES: dict[str, dict[str, Any]] = {
    "defaults": {},
    "short training": {"epochs": 2},
    "long training": {"epochs": 20},
    "words alone": {"characters": None},
    "short n-grams": {"characters": (1, 4), "bits": 21},
    "windows as rows": {"train_on_passages": True, "passage_words": 50},
}
DENSE_ALPHAS = (0.01, 0.1, 1.0, 10.0, 100.0)  # what it tries without n-grams
# How far a number's label is spread, in standard deviations of all labels. Noisy ones want more.
SMOOTHINGS = (0.06, 0.18, 0.5)
FOLDS, ROWS_FOR_TUNING, ROWS_FOR_INTERVALS = 5, 10_000, 500
FEW_GROUPS = 150  # with fewer, the default share becomes folds anyway


@dataclass(frozen=True)
class Candidate:
    name: str  # of its recipe
    title: str  # what tells it from the others
    changes: dict[str, Any]  # its recipe, as settings
    config: Config
    featuriser: Featuriser
    recipe: Recipe
    smoothing: float = 1.0  # of a number, as a multiple of its target's own

    def spelt_out(self) -> Config:
        optimizer = replace(self.config.optimizer, name=self.recipe.optimizer)  # type: ignore[arg-type]
        return replace(self.config, penalty=self.recipe.penalty, optimizer=optimizer)


def candidates(
    config: Config,
    featuriser: Featuriser,
    examples: LabelledRows,
    continues: bool,
    has_module: bool,
) -> list[Candidate]:
    alphas = [None if config.penalty.alpha is None else config.penalty.alphas[0]]
    if config.penalty.kind != "none" and isinstance(config.penalty.alpha, tuple):
        alphas = [*sorted(set(config.penalty.alpha))]
    recipes = {"": {}} if not (config.tune and featuriser.ngrams) else RECIPES
    if config.tune and not featuriser.ngrams and len(alphas) == 1:
        if config.penalty.kind == "none":
            raise InputError("tune: without n-grams it chooses the penalty's α, and there is none")
        alphas = [*DENSE_ALPHAS]

    found, settled = [], featuriser if continues else with_windows_settled(featuriser, examples)
    for name, changes in recipes.items():
        ours, features = config, settled
        if "epochs" in changes:
            if config.optimizer.epochs:  # what the user has set stays
                continue
            ours = replace(config, optimizer=replace(config.optimizer, **changes))
        elif changes:
            assert featuriser.ngrams
            is_set = any(getattr(featuriser.ngrams, k) != getattr(NgramConfig, k) for k in changes)
            are_short = np.median(examples.sizes) < 600 and "passage_words" in changes
            if continues or is_set or are_short:
                continue
            features = with_windows_settled(featuriser.with_ngrams(**changes), examples)
        prefix = "optimizer" if "epochs" in changes else "features.ngrams"
        settings = {f"{prefix}.{key}": value for key, value in changes.items()}
        for alpha in alphas:
            ours = replace(ours, penalty=replace(config.penalty, alpha=alpha))
            title = ", ".join(filter(None, [name, f"α = {alpha:g}" if len(alphas) > 1 else ""]))
            recipe = choose_recipe(ours, features, has_module)
            found.append(Candidate(name, title, settings, ours, features, recipe))
    if examples.kind != "number" or continues:
        return found
    # The middle one comes first: it is the one used when there are no rows to choose by.
    factors = [SMOOTHINGS[n] / SMOOTHING for n in (1, 0, 2)]
    return [replace(candidate, smoothing=factor) for candidate in found for factor in factors]


def with_enough_held_out(config: Config, examples: LabelledRows) -> Config:
    """Cross-validate where a share of the rows is too few to tell recipes apart, or to fit a
    number's intervals on."""
    data = config.data
    is_default_number = examples.kind == "number" and data.validation == DataConfig.validation
    enough = ROWS_FOR_TUNING if config.tune else ROWS_FOR_INTERVALS * is_default_number
    if data.folds or not isinstance(data.validation, float) or not data.refit:
        return config
    if not 0 < data.validation * len(examples) < enough:
        return config
    if len(np.unique(examples.groups())) < FEW_GROUPS and data.validation == DataConfig.validation:
        return config
    return replace(config, data=replace(data, folds=FOLDS))
