import json
import random
from types import SimpleNamespace

import pytest

from tests.filtering.shards import sentence, write_corpus
from torchmedieval import TextClassifier
from torchmedieval.cli import execute
from torchmedieval.formats import streams


def trained(folder, kinds, seed=0):
    rng, labels = random.Random(seed), kinds * 30
    config = {"features": {"ngrams": {"bits": 12}}}
    texts = [sentence(rng, label) for label in labels]
    return TextClassifier(config).fit(texts, labels).save(folder).parent


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("model"), ["old", "new"])


@pytest.fixture(scope="session")
def model_of_three(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("model"), ["old", "new", "latin"])


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "in")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 4096)


@pytest.fixture
def sift(model, capsys):
    """Run the command in this process. Without `--model`, it uses the fixture's."""

    def run(*arguments):
        default = [] if "--model" in arguments else ["--model", str(model)]
        status = execute(["filter", *default, *map(str, arguments)])
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(status=status, summary=json.loads(stdout or "null"), stderr=stderr)

    return run
