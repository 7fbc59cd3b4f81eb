import numpy as np
import pytest
from scipy.sparse import csr_array

from torchmedieval.features.kernels.bags import Bags
from torchmedieval.features.threaded_bags import worker_threads


@pytest.mark.parametrize("width", [1, 7, 16, 17, 113])
@pytest.mark.parametrize("is_scaled", [False, True])
def test_both_products_are_scipys_on_any_number_of_threads(width, is_scaled, monkeypatch):
    random = np.random.default_rng(width)
    sizes = np.array([0, 1, 63, 64, 65, 300, 0])
    offsets, values = np.append(0, sizes.cumsum()), random.random(7, np.float32)
    bags = Bags(random.integers(50, size=sizes.sum(), dtype=np.uint32), offsets, values)
    scale = random.random(50 * is_scaled, np.float32)
    x = csr_array((values.repeat(sizes), bags.columns, offsets), (7, 50)).toarray()
    x *= scale if is_scaled else 1

    weights = random.integers(-127, 128, (50, width), np.int8)
    for given in weights, weights.astype(np.float32):
        np.testing.assert_allclose(bags.times(given, scale), x @ weights, rtol=1e-4, atol=1e-3)
    kept = random.random((7, width)) < np.array([1, 1, 0, 0.05, 0.05, 1, 1])[:, None]
    rows = random.random((7, width), np.float32) * kept
    total = bags.add_transposed(rows, np.ones((50, width), np.float32), scale)
    np.testing.assert_allclose(total, 1 + x.T @ rows, rtol=1e-5)

    monkeypatch.setattr("torchmedieval.features.threaded_bags.WORK_PER_THREAD", 1)
    monkeypatch.setattr("torchmedieval.features.threaded_bags.thread_count", lambda: 3)
    with worker_threads() as threads:
        shared = threads.share(bags)
        assert np.array_equal(shared.times(weights, scale), bags.times(weights, scale))
        assert np.array_equal(shared.add_transposed(rows, np.ones_like(total), scale), total)
