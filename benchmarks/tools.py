"""The four classifiers behind one interface, each used in the fastest way that it offers."""

import multiprocessing
import string
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.clock import cores

Setting = dict[str, Any]
MARKS = string.punctuation + "¡¿«»“”‘’—–…¶·"
CLEANED_AT_ONCE = 100  # texts; few enough to stay in the processor's cache
WARM_UP_TEXTS = 50
TRAIN_ONCE = {"data.validation": 0, "data.test": [], "data.positive": None, "calibrate": False}


@dataclass(frozen=True)
class Rows:
    texts: list[str]
    y: np.ndarray  # class indices; in the suite, also an indicator matrix or numbers
    n_classes: int
    groups: np.ndarray | None = None  # equal for rows that must stay together

    def __getitem__(self, indices: np.ndarray) -> "Rows":
        groups = None if self.groups is None else self.groups[indices]
        return Rows([self.texts[i] for i in indices], self.y[indices], self.n_classes, groups)

    @property
    def megabytes(self) -> float:
        return sum(len(text.encode()) for text in self.texts) / 1e6


@dataclass(frozen=True)
class Tool:
    prepare: Callable[[Rows, Setting, Path], Any]  # cleans; may write to the path
    train: Callable[[Any, Setting, Rows], Any]
    predict: Callable[[Any, Any], np.ndarray]  # from a model and prepared rows
    starts: list[Setting]  # all are tried; the search then climbs from the best
    axes: dict[str, list[Any]] = field(default_factory=dict)


def warm_up_rows() -> Rows:
    """Every tool learns and scores these before it is timed, so that it imports and compiles."""
    y = np.arange(WARM_UP_TEXTS) % 2
    return Rows([f"{['non', 'no'][label]} sabe {n}" for n, label in enumerate(y)], y, 2)


def cleaned_lines(texts: list[str], setting: Setting) -> list[bytes]:
    """Lower-cased, with each punctuation mark set apart or dropped."""
    text = b"\0".join(text.replace("\0", " ").lower().encode() for text in texts)
    for mark in MARKS + "\n\r\t":
        token = {":": "COLON", "|": "BAR"}.get(mark, mark.strip())  # Vowpal Wabbit's syntax
        text = text.replace(
            mark.encode(), f" {token} ".encode() if setting["punctuation"] else b" "
        )
    return text.split(b"\0")


def write_lines(texts: list[str], labels: list[str], setting: Setting, path: Path) -> Path:
    batches = (texts[at : at + CLEANED_AT_ONCE] for at in range(0, len(texts), CLEANED_AT_ONCE))
    cleaned = (line for batch in batches for line in cleaned_lines(batch, setting))
    lines = zip(labels, cleaned, strict=True)
    with path.open("wb") as file:
        file.writelines(b"%b %b\n" % (label.encode(), line) for label, line in lines)
    return path


def prepare_vw(rows: Rows, setting: Setting, path: Path) -> Path:
    labels = [-1, 1] if rows.n_classes == 2 else range(1, rows.n_classes + 1)
    return write_lines(rows.texts, [f"{labels[y]} |w" for y in rows.y.tolist()], setting, path)


def train_vw(path: Path, setting: Setting, rows: Rows) -> Any:
    """It parses the file on one thread, and learns on another."""
    from vowpalwabbit import Workspace

    model = path.with_suffix(".vw")
    flags = "--quiet -b {bits} -l {rate} --loss_function {loss} {features} {update}"
    words = [*flags.format(**setting).split(), "-d", str(path), "-f", str(model)]
    if rows.n_classes > 2:
        words += ["--oaa", str(rows.n_classes)]
    if setting["passes"] > 1:
        words += ["--passes", str(setting["passes"]), "--holdout_off", "-k", "-c"]
    return Workspace(arg_list=words), model, rows.n_classes


def score_vw(model: Path, path: Path) -> Path:
    from vowpalwabbit import Workspace

    out = path.with_suffix(".predicted")
    Workspace(arg_list=[*map(str, ["--quiet", "-t", "-i", model, "-d", path, "-p", out])]).finish()
    return out


def predict_vw(trained: Any, path: Path) -> np.ndarray:
    workspace, model, n_classes = trained
    workspace.finish()  # saves the model; training is not charged for that
    values = np.array(score_vw(model, path).read_text().split(), float)
    return (values > 0 if n_classes == 2 else values - 1).astype(int)


def prepare_fasttext(rows: Rows, setting: Setting, path: Path) -> Path:
    return write_lines(rows.texts, [f"__label__{y}" for y in rows.y.tolist()], setting, path)


def train_fasttext(path: Path, setting: Setting, rows: Rows) -> Any:
    import fasttext

    minn, maxn = map(int, setting["subwords"].split("-")) if setting["subwords"] else (0, 0)
    options = {name: setting[name] for name in setting.keys() - {"subwords", "punctuation"}}
    return fasttext.train_supervised(
        str(path), minn=minn, maxn=maxn, thread=cores(), verbose=0, **options
    )


def fasttext_classes(model: Any, lines: list[str]) -> np.ndarray:
    labels, _ = model.predict(lines)
    return np.array([int(label.removeprefix("__label__")) for (label,) in labels])


def predict_fasttext(model: Any, path: Path) -> np.ndarray:
    return fasttext_classes(model, path.read_text("utf-8").split("\n")[:-1])  # it skips the labels


def analyzer(features: str) -> Setting:
    """A scikit-learn vectorizer's arguments, from a name such as "char_wb 2-5"."""
    kind, lengths = features.split()
    return {"analyzer": kind, "ngram_range": tuple(map(int, lengths.split("-")))}


def hashed_counts(texts: list[str], features: str) -> Any:
    """Hashing needs no vocabulary, so every core can take a share of the texts."""
    from scipy import sparse
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(**analyzer(features), alternate_sign=False, norm=None)
    size = -(-len(texts) // cores())
    shares = [texts[start : start + size] for start in range(0, len(texts), size)]
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("fork")) as pool:
        return sparse.vstack(list(pool.map(hasher.transform, shares)), "csr")


def sklearn_model(setting: Setting, n_rows: int) -> Any:
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.linear_model import LogisticRegression, SGDClassifier
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    c = setting["C"]
    logistic = LogisticRegression(C=10 * c, solver="liblinear", dual=True, random_state=0)
    models = {
        "svm": LinearSVC(C=c, dual=True, tol=0.1, random_state=0),  # liblinear's own tolerance
        "logistic": OneVsRestClassifier(logistic.set_params(tol=0.1)),
        "sgd": SGDClassifier(alpha=1 / (c * n_rows), max_iter=5, tol=None, random_state=0),
    }
    return make_pipeline(TfidfTransformer(sublinear_tf=True), models[setting["model"]])


def train_sklearn(texts: list[str], setting: Setting, rows: Rows) -> Any:
    counts = hashed_counts(texts, setting["features"])
    return sklearn_model(setting, len(texts)).fit(counts, rows.y), setting["features"]


def predict_sklearn(trained: Any, texts: list[str]) -> np.ndarray:
    return trained[0].predict(hashed_counts(texts, trained[1]))


def our_overrides(setting: Setting) -> dict[str, Any]:
    """As on the command line."""
    keys = {"epochs": "optimizer.epochs"}
    given = {keys.get(k, f"features.ngrams.{k}"): v for k, v in setting.items() if k != "config"}
    return given | TRAIN_ONCE


def train_ours(texts: pa.Array, setting: Setting, rows: Rows) -> Any:
    from torchmedieval import TextClassifier
    from torchmedieval.config.loading import load_config

    config = load_config(setting["config"], our_overrides(setting))
    return TextClassifier(config).fit(texts, rows.y)


OURS = "torchmedieval"
VW, FASTTEXT, SKLEARN = "Vowpal Wabbit", "fastText", "scikit-learn"
RECIPES = ["ngrams", "medieval"]
SPELLINGS = [  # each with its bits
    (18, {"characters": None, "bigrams": False}),
    (18, {"characters": None}),
    (20, {"characters": None}),
    (18, {"characters": [3, 4], "bigrams": False}),
    (18, {}),
    (20, {}),
]
AFFIXES = "--affix +2w,+3w,+4w,+5w,-2w,-3w,-4w,-5w"
VW_START = {"features": "", "bits": 18, "loss": "logistic", "rate": 0.5, "passes": 1}
VW_START |= {"update": "", "punctuation": False}
VW_RICH = {"features": f"--ngram 2 {AFFIXES}", "bits": 22}
FASTTEXT_START = {"dim": 10, "lr": 1.0, "epoch": 5, "wordNgrams": 1, "subwords": ""}
FASTTEXT_START |= {"punctuation": False}

TOOLS = {
    OURS: Tool(
        lambda rows, setting, path: pa.array(rows.texts, pa.large_string()),
        train_ours,
        lambda model, texts: model.predict(texts),
        starts=[{"config": recipe} for recipe in RECIPES]
        + [
            {"config": recipe, "bits": bits, "epochs": epochs, **spelling}
            for recipe, (bits, spelling), epochs in product(RECIPES, SPELLINGS, [1, 2, 3])
        ],
    ),
    VW: Tool(
        prepare_vw,
        train_vw,
        predict_vw,
        starts=[VW_START, VW_START | {"update": "--sgd"}, VW_START | VW_RICH],
        axes={
            "features": ["", "--ngram 2", AFFIXES, f"--ngram 2 {AFFIXES}", f"--ngram 3 {AFFIXES}"],
            "punctuation": [False, True],
            "rate": [0.01, 0.03, 0.1, 0.25, 0.5, 1, 2, 5],
            "loss": ["logistic", "hinge", "squared"],
            "passes": [1, 2, 4, 8, 16],
            "update": ["", "--sgd", "--ftrl --ftrl_alpha 0.1", "--coin"],
            "bits": [18, 20, 22, 24],
        },
    ),
    FASTTEXT: Tool(
        prepare_fasttext,
        train_fasttext,
        predict_fasttext,
        starts=[
            FASTTEXT_START | {"dim": 100, "lr": 0.1},  # its defaults
            FASTTEXT_START | {"epoch": 1},
            FASTTEXT_START | {"wordNgrams": 2, "lr": 0.25, "epoch": 10},
            FASTTEXT_START | {"wordNgrams": 2, "lr": 0.5, "subwords": "2-5"},
        ],
        axes={
            "subwords": ["", "2-5", "3-6"],
            "punctuation": [False, True],
            "lr": [0.05, 0.1, 0.25, 0.5, 1.0, 2.0],
            "wordNgrams": [1, 2, 3],
            "epoch": [1, 2, 5, 10, 25, 50, 100],  # late, since it uses up the budget
            "dim": [10, 30, 100],
        },
    ),
    SKLEARN: Tool(
        lambda rows, setting, path: rows.texts,  # it cleans as it counts
        train_sklearn,
        predict_sklearn,
        starts=[{"features": "word 1-1", "model": model, "C": 1} for model in ("sgd", "svm")],
        axes={
            "features": ["word 1-1", "word 1-2", "char_wb 2-5"],
            "C": [0.03, 0.1, 0.3, 1, 3, 10, 30],
            "model": ["svm", "logistic", "sgd"],
        },
    ),
}
