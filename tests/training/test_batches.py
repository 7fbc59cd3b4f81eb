import torch

from tests.made_up import labelled_texts
from torchmedieval import TextClassifier
from torchmedieval.datasets import spilling


def weights(texts, labels, **settings):
    return TextClassifier(**settings).fit(texts, labels).trained_.model.linear.weight


def test_spilling_to_disk_changes_no_weight(monkeypatch):
    data = labelled_texts(900)
    in_memory = weights(*data)
    monkeypatch.setattr(spilling, "MEMORY_BYTES", 0)
    spilled, spill = [], spilling.SpillList._spill
    monkeypatch.setattr(spilling.SpillList, "_spill", lambda *both: spilled.append(spill(*both)))
    assert torch.equal(weights(*data), in_memory)
    assert spilled


def test_the_seed_fixes_the_weights_whatever_the_threads():
    data, threads = labelled_texts(900), torch.get_num_threads()
    several = weights(*data, seed=3)
    torch.set_num_threads(1)
    try:
        assert torch.equal(weights(*data, seed=3), several)
        assert not torch.equal(weights(*data, seed=4), several)
    finally:
        torch.set_num_threads(threads)


def test_rows_sorted_by_label_train_as_well_as_shuffled_ones():
    classifier = TextClassifier(epochs=1).fit(*labelled_texts(2000))
    assert classifier.score(*labelled_texts(300, seed=1)) == 1
