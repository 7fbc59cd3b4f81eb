import numpy as np
import pytest

from torchmedieval.errors import InputError
from torchmedieval.evaluation.condition import parse_condition

a, b, c = np.random.default_rng(0).random((3, 200))
COLUMNS = {"lang.pt": a, "lang.pt-BR": b, "not": c}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lang.pt + lang.pt-BR > 0.65 AND not >= .5", (a + b > 0.65) & (c >= 0.5)),
        ("lang.pt-lang.pt-BR>-1e-1", a - b > -0.1),
        ("not (0.2 < lang.pt <= 2 * lang.pt-BR)", ~((a > 0.2) & (a <= 2 * b))),
        ("lang.pt < .1 or lang.pt > .5 and not = 7", a < 0.1),
    ],
)
def test_conditions_mean_what_they_do_in_numpy(text, expected):
    assert (parse_condition(text, COLUMNS, "--where", "score").holds(COLUMNS.get) == expected).all()


@pytest.mark.parametrize(
    "text", ["", "lang.pt", "1 > 0", "lang.pt(1) > 0", "abs(lang.pt) > 0", "-" * 9999 + "1"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="--where"):
        parse_condition(text, COLUMNS, "--where", "score")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("p > 90", "p > 90"),
        ("n > 90 and not 50 < p", "50 < p"),
        ("p + q < 65", "p + q < 65"),
        ("-p > 0.5", "-p > 0.5"),
        ("100 * p > 90 and p + q > 1.5 and p - q > -1 and p >= 0", None),
        ("p / q > 90 and n * p > 90 and p * (1 - p) > 0.1", None),
    ],
)
def test_a_comparison_beyond_a_range_is_found(text, found):
    limits = {"p": (0, 1), "q": (0, 1), "n": (-np.inf, np.inf)}
    assert parse_condition(text, limits, "--where", "score").out_of_range(limits.get) == found
