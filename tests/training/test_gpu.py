"""These run only where there is a GPU."""

import numpy as np
import pytest
import torch

from tests.made_up import labelled_texts
from torchmedieval import TextClassifier, load
from torchmedieval.cli import execute

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

NAMED = {"named": {"non": {"words": ["non"]}, "long": {"pattern": ".{5}"}}}
CONFIGS = {
    "n-grams": {},
    "l1": {"penalty": {"kind": "l1"}},
    "sgd, l1": {"penalty": {"kind": "l1"}, "optimizer": {"name": "sgd"}},
    "named": {"features": NAMED},
    "named, l1": {"features": NAMED, "penalty": {"kind": "l1", "alpha": 5}},
    "both": {"features": NAMED | {"ngrams": {}}},
    "network": {"network": {"embedding": 8, "hidden": 4}, "optimizer": {"lr": 0.001}},
    "choices": {"calibrate": True, "optimizer": {"patience": 2}, "penalty": {"alpha": [0.1, 10]}},
    "weights": {"data": {"class_weights": "balanced"}},
}


def probabilities(config, device, classes=("old", "new"), **settings):
    classifier = TextClassifier(config, device=device, **settings)
    classifier.fit(*labelled_texts(300, classes))
    return classifier.predict_proba(labelled_texts(50, classes, 1)[0])


@pytest.mark.parametrize("classes", [("old", "new"), ("old", "new", "latin")])
@pytest.mark.parametrize("name", CONFIGS)
def test_the_gpu_gives_the_cpus_model(name, classes):
    on_cpu, on_gpu = (probabilities(CONFIGS[name], where, classes) for where in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=2e-3)


def test_a_model_is_continued_on_the_gpu(tmp_path):
    TextClassifier().fit(*labelled_texts(40, ("old", "new"), 2)).save(tmp_path)
    on_cpu, on_gpu = (probabilities({}, where, start_from=tmp_path) for where in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=2e-3)


def test_the_seed_fixes_dropout_on_the_gpu():
    def module(n_features, n_logits):
        layers = torch.nn.Linear(n_features, 8), torch.nn.Dropout(), torch.nn.Linear(8, n_logits)
        return torch.nn.Sequential(*layers)

    state = torch.cuda.get_rng_state()
    first = probabilities({}, "cuda", module=module)
    assert torch.equal(state, torch.cuda.get_rng_state())
    torch.rand(1, device="cuda")
    assert np.array_equal(first, probabilities({}, "cuda", module=module))


@pytest.mark.parametrize("config", ["post", "l1"])
def test_the_command_trains_on_the_gpu(config, tmp_path):
    weights = []
    for device in "cpu", "cuda":
        out = str(tmp_path / device)
        assert not execute(["train", "--config", config, "--device", device, "--out", out])
        weights.append(load(out).trained_.coefficients())
    assert weights[1] == pytest.approx(weights[0], abs=1e-4)
