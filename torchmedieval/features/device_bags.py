"""`Bags` that stay on a GPU, where torch's own operator multiplies them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from torchmedieval.features.kernels.bags import Bags

LONGEST_BAG = 1024  # one thread adds up a bag, so a book is summed in pieces first


class DeviceBags:
    """`index_add` and sparse products are quicker, but differ from run to run."""

    def __init__(self, bags: Bags, device: torch.device) -> None:
        def moved(indices: np.ndarray) -> Tensor:
            return torch.from_numpy(indices.astype(np.int32)).to(device)

        starts, size = bags.offsets[:-1], len(bags.columns)
        sums: list[tuple[np.ndarray, np.ndarray]] = [(bags.columns, starts)]
        if np.diff(bags.offsets).max(initial=0) > LONGEST_BAG:
            pieces = np.sort(np.concatenate([starts, np.arange(0, size, LONGEST_BAG)]))
            sums = [(bags.columns, pieces), (np.arange(len(pieces)), pieces.searchsorted(starts))]
        self.sums = [(moved(indices), moved(offsets)) for indices, offsets in sums]
        self.values = torch.from_numpy(bags.values).to(device)

    def __len__(self) -> int:
        return len(self.values)

    def times(
        self, dense: Tensor, scale: Tensor | None = None, total: Tensor | float = 0
    ) -> Tensor:
        for indices, offsets in self.sums:
            factors = scale[indices] if scale is not None and len(scale) else None
            dense = embedding_bag(indices, dense, offsets, mode="sum", per_sample_weights=factors)
            scale = None
        return total + dense * self.values[:, None]
