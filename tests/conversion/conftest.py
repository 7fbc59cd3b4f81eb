"""Small models that fastText itself trains, on made-up texts."""

from functools import cache

import numpy as np
import pytest

from tests.made_up import rows

SCRIPTS = "abcdeñçé", "абвгдеж", "你好世界人", "🙂👍\u0301ß<>/"


def training_lines(n_labels, prefix):
    """Some labels are equally frequent, since ties decide a hierarchical softmax's tree."""
    random = np.random.default_rng(0)
    own = [
        ["".join(random.choice(list(SCRIPTS[label % 4]), size)) for size in (1, 2, 4, 7)]
        for label in range(n_labels)
    ]
    labels = [label for label in range(n_labels) for _ in range(4 * 2 ** (label % 3))]
    for label, row in zip(random.permutation(labels), rows(len(labels)), strict=True):
        words = random.permutation([*row["text"].split()[:5], *random.choice(own[label], 3)])
        yield f"{prefix}l{label * 7 % 1000} {' '.join(words)}\n"


@pytest.fixture(scope="session")
def fasttext():
    return pytest.importorskip("fasttext")


@pytest.fixture(scope="session")
def trained_by_fasttext(fasttext, tmp_path_factory):
    """A function from fastText's settings to the file. `quantise` holds those of an .ftz."""

    @cache
    def train(n_labels=3, quantise=None, label="__label__", **settings):
        folder = tmp_path_factory.mktemp("fasttext")
        (folder / "lines").write_text("".join(training_lines(n_labels, label)), "utf-8")
        settings = {"dim": 7, "bucket": 1009, "epoch": 30, "lr": 0.7, "label": label} | settings
        model = fasttext.train_supervised(str(folder / "lines"), thread=1, verbose=0, **settings)
        if quantise is not None:
            model.quantize(**dict(quantise))
        path = folder / ("model.bin" if quantise is None else "model.ftz")
        model.save_model(str(path))
        return path

    return train
