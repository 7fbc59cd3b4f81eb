from dataclasses import replace

import pytest

from torchmedieval.corpus.manifest import load_manifest
from torchmedieval.corpus.output import weight


@pytest.mark.parametrize(
    ("composed", "copied", "expected"),
    [
        ("", "", 1),
        ("1250-1275", "", 1),
        ("1250-1275", "1491", 2),
        ("1490", "1511", 0),
        ("1501", "1501", 0.2),
        ("1549", "", 0.2),
        ("1550", "", 1.5),
        ("1850", "1850", 1),
    ],
)
def test_a_rows_weight_follows_its_dates(composed, copied, expected):
    assert weight(replace(load_manifest()[0], composed=composed, copied=copied)) == expected
