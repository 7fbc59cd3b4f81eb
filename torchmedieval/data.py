"""The Dataset and DataLoader that feed the loop, and the split that keeps groups whole."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.datasets.spilling import SpillList
from torchmedieval.features.featuriser import Featuriser, Matrix
from torchmedieval.formats.texts import ROW_BYTES, batch_slices
from torchmedieval.system.parallel import ordered_map
from torchmedieval.training.scaling import ColumnStatistics, Scaling

BLOCKS_PER_EPOCH = 40
SMALLEST_BLOCK_ROWS = 16
LARGEST_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Block:
    """One mini-batch."""

    x: Matrix  # [rows, features]
    y: Tensor  # [rows] class indices


class BlockDataset(Dataset[tuple[Matrix, Tensor]]):
    """Featurised blocks, which spill to disk when they outgrow memory."""

    def __init__(
        self, blocks: SpillList, scaling: Scaling, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.blocks, self.scaling, self.device, self.dtype = blocks, scaling, device, dtype
        self.ready = [self.prepare(block) for block in blocks] if blocks.in_memory else None

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: int) -> tuple[Matrix, Tensor]:
        return self.ready[index] if self.ready else self.prepare(self.blocks[index])

    def prepare(self, block: Block) -> tuple[Matrix, Tensor]:
        return self.scaling.apply(block.x).to(self.device, self.dtype), block.y.to(self.device)


def make_loader(dataset: BlockDataset, seed: int) -> DataLoader:
    """Each item is already a batch, so the loader only deals them in a new order every epoch."""
    generator = torch.Generator().manual_seed(seed)
    return DataLoader(dataset, batch_size=None, shuffle=len(dataset) > 1, generator=generator)


def make_blocks(
    examples: LabelledRows, featuriser: Featuriser, seed: int
) -> tuple[SpillList, ColumnStatistics]:
    """The first pass: shuffle the rows, turn them into features once, and count the features."""
    shuffled = examples[np.random.default_rng(seed).permutation(len(examples))]
    count = min(BLOCKS_PER_EPOCH, max(len(examples) // SMALLEST_BLOCK_ROWS, 1))
    even_share = int((shuffled.sizes + ROW_BYTES).sum()) // count + 1
    slices = batch_slices(shuffled.sizes, min(even_share, LARGEST_BLOCK_BYTES))

    def featurise(job: tuple[pa.Table, slice]) -> Block:
        table, rows = job
        x, text_of_row = featuriser.training_rows(table)
        return Block(x, torch.from_numpy(shuffled.y[rows][text_of_row].astype(np.int64)))

    # Whoever holds much text in memory has some more to spare for its features.
    room = 3 * int(examples.sizes.sum()) // 2 if examples.stored.in_memory else 0
    blocks, statistics = SpillList(room), ColumnStatistics(len(examples.classes))
    columns = [c for c in examples.column_names if c in ("text", *featuriser.numeric_columns)]
    tables = shuffled.batches(slices, columns)
    for block in ordered_map(featurise, zip(tables, slices, strict=True)):
        statistics.add(block.x, block.y)
        blocks.append(block, block.x.nbytes)
    return blocks, statistics


def as_one_block(blocks: SpillList) -> SpillList:
    """For full-batch training, which takes dense features only."""
    parts, whole = list(blocks), SpillList()
    x = torch.cat([p.x.t() for p in parts], dim=1).t()  # column by column is faster to multiply
    whole.append(Block(x, torch.cat([p.y for p in parts])), size=0)
    return whole
