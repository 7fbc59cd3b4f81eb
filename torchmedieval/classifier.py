"""The Python interface, in the manner of scikit-learn, which it does not need to import."""

import inspect
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from torchmedieval.config.settings import Config, DataConfig
from torchmedieval.datasets.classes import class_index, match_classes, sorted_order
from torchmedieval.datasets.in_memory import (
    as_column,
    encode_labels,
    examples_from_memory,
    row_weights,
)
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Extractor, Featuriser
from torchmedieval.formats.columns import listing
from torchmedieval.formats.texts import as_batches, plan_batches
from torchmedieval.inference.storage import load_model, save_model
from torchmedieval.inference.trained import Scores, TrainedModel

if TYPE_CHECKING:
    from torchmedieval.explanation.text import Explanation
    from torchmedieval.explanation.top_words import Word
    from torchmedieval.inference.network import ModuleFactory

SETTINGS = {  # the config key behind each shortcut
    "penalty": "penalty.kind",
    "alpha": "penalty.alpha",
    "epochs": "optimizer.epochs",
    "class_weight": "data.class_weights",
    "positive": "data.positive",
    "start_from": "start_from",
    "seed": "seed",
    "device": "device",
}


class TextClassifier:
    """Logistic regression on texts: a list of strings, a pandas or Polars column, an Arrow array.

    `config` is a bundled config's name, a YAML file or a dict of the same shape; by default, the
    settings of `ngrams`. The other arguments override it where they are not None, except
    `extractor` and `module`, which plug in your own features and your own model.
    """

    trained_: TrainedModel

    def __init__(
        self,
        config: str | Path | dict[str, Any] | Config | None = None,
        *,
        penalty: str | None = None,
        alpha: float | Sequence[float] | None = None,
        epochs: int | None = None,
        class_weight: str | dict[Any, float] | None = None,
        positive: Any = None,
        start_from: str | Path | None = None,
        seed: int | None = None,
        device: str | None = None,
        extractor: Extractor | None = None,
        module: "ModuleFactory | None" = None,
    ) -> None:
        self.config = config
        self.penalty = penalty
        self.alpha = alpha
        self.epochs = epochs
        self.class_weight = class_weight
        self.positive = positive
        self.start_from = start_from
        self.seed = seed
        self.device = device
        self.extractor = extractor
        self.module = module

    def fit(
        self, X: Any, y: Any, *unnamed: Any, groups: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train on every text in `X`. The config's `data` paths play no part.

        Rows are held out first only to make a choice: among a list of α, or of a temperature,
        a threshold or the number of epochs. Rows with the same value in `groups` stay together.
        """
        from torchmedieval.training.fitting import load_base
        from torchmedieval.training.search import choices, select

        config, labels = self._resolved_config(), as_column(y, "labels")
        base = load_base(config)
        featuriser = base.featuriser if base else Featuriser(config.features, self.extractor)
        chosen = choices(config)
        if unnamed:
            groups = _unnamed_groups(unnamed, groups, labels, holds_out=bool(chosen))
        data = replace(config.data, refit=True)
        if not chosen:
            data = replace(data, validation=0.0, folds=None)
        elif isinstance(data.validation, tuple):
            data = replace(data, validation=DataConfig().validation)
        if _is_encoded(labels, data.positive) and "threshold" not in chosen:
            data = replace(data, positive=None)

        batches = as_batches(X, featuriser.numeric_columns, data.text)
        known = None if base is None else base.classes
        examples = examples_from_memory(
            batches, labels, groups, data.positive, known, featuriser.ngrams
        )
        examples = replace(examples, weights=row_weights(sample_weight, len(examples)))
        result = select(examples, replace(config, data=data), featuriser, base, module=self.module)
        self.trained_ = result.trained
        return self

    @property
    def classes_(self) -> np.ndarray:
        """Sorted, as scikit-learn requires, whichever class is positive."""
        return self._trained.classes[self._order]

    def predict(self, X: Any) -> np.ndarray:
        return self._trained.classes[self._trained.decide(self._scores(X))]

    def predict_proba(self, X: Any) -> np.ndarray:
        """[texts, classes], in the order of `classes_`."""
        return self._scores(X).probabilities[:, self._order]

    def probability(self, X: Any, label: Any) -> np.ndarray:
        """[texts]: the probability of one class."""
        index = class_index(label, self._trained.classes.tolist(), "probability")
        return self._scores(X).probabilities[:, index].copy()

    def decision_function(self, X: Any) -> np.ndarray:
        """Logits: [texts] for `classes_[1]` if there are two classes, else [texts, classes]."""
        logits, order = self._scores(X).logits, self._order
        if logits.shape[1] > 1:
            return logits[:, order]
        return logits[:, 0] if order[1] == 1 else -logits[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        (labels, codes), classes = encode_labels(y), self._trained.classes.tolist()
        indices = match_classes(labels, classes)
        if (
            len(indices)
            and indices.max() < 0
            and isinstance(labels[0], str) != isinstance(classes[0], str)
        ):
            raise InputError(
                f"the labels are {listing(labels)}, but the classes {listing(classes)}"
            )
        predicted = self._trained.decide(self._scores(X))
        if len(predicted) != len(codes) or len(codes) == 0:
            raise InputError(f"{len(predicted)} texts and {len(codes)} labels")
        weights = row_weights(sample_weight, len(codes))
        return float(np.average(predicted == indices[codes], weights=weights))

    def explain(self, text: str) -> "Explanation":
        """Each word's and each named feature's exact share of one text's logit."""
        from torchmedieval.reports.explained import explain_text

        trained = self._trained
        inputs = [text] if isinstance(text, str) else text  # or a data frame of one row
        tables = list(map(*self._plan(inputs)))
        if sum(map(len, tables)) != 1:
            raise InputError("explain takes one text; top_words takes many")
        return explain_text(trained, tables[0])

    def top_words(self, texts: Any) -> dict[str, list["Word"]]:
        """By class, the words of these texts with the largest mean share of a text's logit."""
        from torchmedieval.explanation.top_words import top_words

        return top_words(self._trained, map(*self._plan(texts)))[0]

    def save(self, folder: str | Path) -> Path:
        """Write `model.safetensors` into the folder, for `load` or `--model`."""
        return save_model(self._trained, Path(folder))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"no parameter {min(unknown)!r}; use {', '.join(self.get_params())}")
        vars(self).update(params)
        return self

    def get_metadata_routing(self) -> Any:
        """For scikit-learn's metadata routing. As in its splitters, `groups` is asked for."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):  # the name that sklearn.clone copies
            return deepcopy(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "score"):
            names = inspect.signature(getattr(self, method)).parameters
            for name in names.keys() & {"groups", "sample_weight"}:
                getattr(request, method).add_request(param=name, alias=name == "groups" or None)
        return request

    def set_fit_request(self, **aliases: bool | str | None) -> Self:
        return self._set_request("fit", aliases)

    def set_score_request(self, **aliases: bool | str | None) -> Self:
        return self._set_request("score", aliases)

    def _set_request(self, method: str, aliases: dict[str, bool | str | None]) -> Self:
        request = self.get_metadata_routing()
        for name, alias in aliases.items():
            if name not in inspect.signature(getattr(self, method)).parameters:
                raise TypeError(f"{method} takes no {name!r}")
            getattr(request, method).add_request(param=name, alias=alias)
        self._metadata_request: Any = request
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(one_d_array=True, two_d_array=False, string=True),
        )

    def __repr__(self) -> str:
        given = (f"{k}={value!r}" for k, value in self.get_params().items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"

    @property
    def _trained(self) -> TrainedModel:
        if not hasattr(self, "trained_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError("call fit first, or get a trained model from torchmedieval.load")
        return self.trained_

    @property
    def _order(self) -> list[int]:
        """Where each of `classes_` is in the trained model, which has its positive class last."""
        return sorted_order(self._trained.classes.tolist())

    def _plan(self, texts: Any) -> tuple[Callable[[slice], pa.Table], list[slice]]:
        trained = self._trained
        return plan_batches(texts, trained.featuriser.numeric_columns, trained.text_column)

    def _scores(self, texts: Any) -> Scores:
        batch, slices = self._plan(texts)
        # Each thread encodes its own batch: a separate thread for that would hold the GIL.
        return self._trained.score_all(slices, batch)

    def _resolved_config(self) -> Config:
        from torchmedieval.config.loading import load_config, make_config

        overrides: dict[str, Any] = {}
        for name, key in SETTINGS.items():
            if isinstance(value := getattr(self, name), dict):
                overrides[key] = {str(label): weight for label, weight in value.items()}
            elif isinstance(value, list | tuple | np.ndarray):
                overrides[key] = [str(item) for item in value]
            elif value is not None:
                overrides[key] = str(value)
        if isinstance(self.config, Config):
            return make_config(asdict(self.config), overrides, {})
        if isinstance(self.config, dict):
            return make_config(deepcopy(self.config), overrides, {})
        return load_config(self.config, overrides)


def _unnamed_groups(
    unnamed: tuple[Any, ...], groups: Any, labels: list[Any], holds_out: bool
) -> Any:
    """A third argument of `fit` is the groups, unless it could be scikit-learn's row weights.

    Whole numbers count as groups only where groups have an effect, and split some class.
    """
    values = as_column(unnamed[0], "groups")
    are_numbers = all(isinstance(value, int | float | np.number) for value in values)
    are_whole = all(isinstance(value, int | np.integer) for value in values)
    split_a_class = len(set(zip(labels, values, strict=False))) > len(set(labels))
    could_be_weights = are_numbers and not (are_whole and holds_out and split_a_class)
    if could_be_weights or len(unnamed) > 1 or groups is not None:
        raise InputError(
            "numbers could be groups or weights: pass them as groups= or sample_weight="
        )
    return values


def _is_encoded(labels: list[Any], positive: str | None) -> bool:
    """Whether 0 and 1 stand for the classes, as in `cross_val_predict` and `VotingClassifier`.

    The positive class cannot then be found. Probabilities are the same whichever it is.
    """
    if positive is None or match_classes([positive], [0, 1])[0] >= 0:
        return False
    return all(type(label) is int and label in (0, 1) for label in labels)


def load(
    model: str | Path = "medieval",
    *,
    extractor: Extractor | None = None,
    module: "ModuleFactory | None" = None,
) -> TextClassifier:
    """A bundled model by name, a run folder, or a model file."""
    trained = load_model(model, extractor, module)
    config = Config(features=trained.featuriser.config, network=trained.network)
    classifier = TextClassifier(config, extractor=extractor, module=module)
    classifier.trained_ = trained
    return classifier
