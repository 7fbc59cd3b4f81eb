"""The worked examples of Jurafsky and Martin's chapter on logistic regression."""

import pytest
import torch
from pytest import approx

from torchmedieval.loss import CrossEntropy, Penalty
from torchmedieval.model import LogisticRegression
from torchmedieval.train import make_optimizer

cross_entropy, ONE = CrossEntropy(), torch.ones(1)
X = torch.tensor([[3, 2, 1, 3, 0, 4.19]])


@pytest.fixture
def model():
    model = LogisticRegression(6)
    weight = torch.tensor([[2.5, -5, -1.2, 0.5, 2, 0.7]])
    model.linear.load_state_dict({"weight": weight, "bias": torch.tensor([0.1])})
    return model


def test_probability(model):
    assert model.probability(X).item() == approx(0.696989, abs=1e-6)


def test_loss(model):
    losses = [cross_entropy(model(X), torch.tensor([[y]]), ONE).item() for y in (1.0, 0.0)]
    assert losses == approx([0.360986, 1.193986], abs=1e-6)


def test_one_step_of_sgd():
    model = LogisticRegression(2)
    optimizer = make_optimizer(model.parameters(), "sgd", rate=0.1, momentum=0)
    cross_entropy(model(torch.tensor([[3.0, 2.0]])), torch.ones(1, 1), ONE).backward()
    optimizer.step()
    assert [*model.linear.weight[0].tolist(), model.linear.bias.item()] == approx([0.15, 0.1, 0.05])


def test_softmax():
    logits, softmax = torch.tensor([[0.6, 1.1, -1.5, 1.2, 3.2, -1.1]]), CrossEntropy(softmax=True)
    found = [(-softmax(logits, torch.tensor([y]), ONE)).exp().item() for y in range(6)]
    assert found == approx([0.0548, 0.0904, 0.0067, 0.0999, 0.7382, 0.0100], abs=5e-5)


def test_the_penalty_is_a_sum_without_a_half():
    weight = torch.tensor([[3.0, -4.0]])
    assert [Penalty(kind, 2)(weight).item() for kind in ("none", "l1", "l2")] == [0, 14, 50]


def test_the_soft_threshold_lands_on_zero():
    weight = torch.tensor([[3.0, -0.5, 0.25]])
    Penalty("l1", 2).shrink(weight, step_size=0.25)
    assert weight.tolist() == [[2.5, 0, 0]]
