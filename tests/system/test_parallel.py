import numpy as np
import pytest

from torchmedieval import load
from torchmedieval.errors import InputError
from torchmedieval.formats import texts
from torchmedieval.system import parallel


@pytest.mark.parametrize(("limit", "threads"), [("max 100000", 8), ("250000 100000", 3), (None, 8)])
def test_threads_follow_a_containers_quota(limit, threads, tmp_path, monkeypatch):
    if limit:
        (tmp_path / "cpu.max").write_text(f"{limit}\n")
    monkeypatch.setattr(parallel, "CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(parallel, "_quota", parallel._quota.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("torch.get_num_threads", lambda: 16)
    assert parallel.thread_count() == threads


def test_a_long_list_is_scored_whole_and_in_order(monkeypatch):
    model, given = load(), [f"dixo {'el rey ' * (row % 23)}w{row}" for row in range(6001)]
    expected = model.decision_function(given[::100])
    monkeypatch.setattr(texts, "SMALLEST_BATCH_BYTES", 1)
    monkeypatch.setattr(texts, "BATCH_BYTES", 50_000)
    assert np.array_equal(model.decision_function(given)[::100], expected)
    given[5990] = None  # a row that the sample passes over
    with pytest.raises(InputError, match="text 5990 is None"):
        model.predict(given)
