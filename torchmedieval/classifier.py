"""The Python interface, in the manner of scikit-learn, which it does not need to import."""

import inspect
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from torchmedieval.config.settings import Config, DataConfig
from torchmedieval.datasets.classes import as_list
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Extractor, Featuriser
from torchmedieval.formats.texts import as_batches, plan_batches
from torchmedieval.inference.network import ModuleFactory
from torchmedieval.inference.storage import load_model, save_model
from torchmedieval.inference.trained import Scores, TrainedModel

if TYPE_CHECKING:
    from torchmedieval.explanation.text import Explanation
    from torchmedieval.explanation.top_words import Word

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
        module: ModuleFactory | None = None,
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

    def fit(self, texts: Any, labels: Any, groups: Any = None) -> Self:
        """Train on every row given. The config's `data` paths play no part.

        Rows are held out first only to make a choice: among a list of α, or of a temperature,
        a threshold or the number of epochs. Rows with the same value in `groups` stay together.
        """
        from torchmedieval.datasets.loading import examples_from_memory
        from torchmedieval.training.fitting import load_base
        from torchmedieval.training.search import choices, select

        config = self._resolved_config()
        base = load_base(config)
        featuriser = base.featuriser if base else Featuriser(config.features, self.extractor)
        batches = as_batches(texts, featuriser.numeric_columns)
        known = None if base is None else base.classes
        examples = examples_from_memory(batches, labels, groups, config.data.positive, known)
        data = replace(config.data, refit=True)
        if not choices(config, featuriser, self.module):
            data = replace(data, validation=0.0, folds=None)
        elif isinstance(data.validation, tuple):
            data = replace(data, validation=DataConfig().validation)
        config = replace(config, data=data)
        self.trained_ = select(examples, config, featuriser, base, module=self.module).trained
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self._trained.classes

    def predict(self, texts: Any) -> np.ndarray:
        return self.classes_[self._trained.decide(self._scores(texts))]

    def predict_proba(self, texts: Any) -> np.ndarray:
        """[texts, classes], in the order of `classes_`."""
        return self._scores(texts).probabilities

    def decision_function(self, texts: Any) -> np.ndarray:
        """Logits: [texts] for `classes_[1]` if there are two classes, else [texts, classes]."""
        logits = self._scores(texts).logits
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def score(self, texts: Any, labels: Any) -> float:
        """Accuracy."""
        return float(np.mean(self.predict(texts) == np.array(as_list(labels), dtype=object)))

    def explain(self, text: str) -> "Explanation":
        """Each word's and each named feature's exact share of one text's logit."""
        from torchmedieval.explanation.text import explain

        trained = self._trained
        inputs = [text] if isinstance(text, str) else text  # or a data frame of one row
        tables = list(as_batches(inputs, trained.featuriser.numeric_columns))
        if sum(map(len, tables)) != 1:
            raise InputError("explain takes one text; top_words takes many")
        return explain(trained, tables[0])

    def top_words(self, texts: Any) -> dict[str, list["Word"]]:
        """By class, the words of these texts with the largest mean share of a text's logit."""
        from torchmedieval.explanation.top_words import top_words

        trained = self._trained
        return top_words(trained, as_batches(texts, trained.featuriser.numeric_columns))[0]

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

    def _scores(self, texts: Any) -> Scores:
        trained = self._trained
        batch, slices = plan_batches(texts, trained.featuriser.numeric_columns)
        # Each thread encodes its own batch: a further thread for that would hog the GIL.
        return trained.score_all(slices, batch)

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


def load(
    model: str | Path = "medieval",
    *,
    extractor: Extractor | None = None,
    module: ModuleFactory | None = None,
) -> TextClassifier:
    """A bundled model by name, a run folder, or a model file."""
    trained = load_model(model, extractor, module)
    config = Config(features=trained.featuriser.config, network=trained.network)
    classifier = TextClassifier(config, extractor=extractor, module=module)
    classifier.trained_ = trained
    return classifier
