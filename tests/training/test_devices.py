import pytest
import torch

from tests.made_up import labelled_texts
from torchmedieval import InputError, TextClassifier


def test_a_device_without_float64_is_refused_for_the_full_batch(monkeypatch):
    zeros = torch.zeros

    def as_on_a_mac(*size, device=None, dtype=None):
        if device == "mps" and dtype == torch.float64:
            raise TypeError("the MPS framework doesn't support float64")
        return zeros(*size, dtype=dtype)

    monkeypatch.setattr(torch, "zeros", as_on_a_mac)
    config = {"features": {"named": {"ca": {"words": ["ca"]}}}}
    with pytest.raises(InputError, match=r"cannot use 'mps'.*float64.*use cpu"):
        TextClassifier(config, device="mps").fit(*labelled_texts(20))
