"""Finding where the top share of a corpus ends, in memory that does not grow with it."""

import io
from dataclasses import dataclass, field

import numpy as np

UNRANKED = 0  # the key of a record that may not be kept, whatever its score
LEVEL_KEYS = 8192


def rank_keys(scores: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Integers that sort as the scores do. A hash of each record's place breaks the ties."""
    bits = scores.astype(np.float32).view(np.uint32)
    ordered = np.where(bits >> 31, ~bits, bits | np.uint32(1 << 31))
    hashed = places.astype(np.uint32) * np.uint32(0x9E3779B1)
    return ordered.astype(np.uint64) << np.uint64(32) | hashed


def score_of(key: int) -> float:
    bits = (key >> 32) ^ (1 << 31 if key >> 63 else 0xFFFFFFFF)
    return float(np.uint32(bits).view(np.float32))


@dataclass
class QuantileSketch:
    """A key at level n stands for 2^n records. A full level passes every other key up.

    Each level in use moves a rank by at most 1/LEVEL_KEYS of the records, in any order of input.
    """

    levels: list[np.ndarray] = field(default_factory=list)

    def add(self, keys: np.ndarray, level: int = 0) -> None:
        if level == len(self.levels):
            self.levels.append(np.zeros(0, np.uint64))
        held = np.concatenate([self.levels[level], keys])
        if len(held) > LEVEL_KEYS:
            held.sort()
            odd = len(held) % 2
            self.add(held[odd + level % 2 :: 2], level + 1)
            held = held[:odd].copy()
        self.levels[level] = held

    def as_bytes(self) -> bytes:
        file = io.BytesIO()
        for keys in self.levels:
            np.save(file, keys)
        return file.getvalue()

    def merge(self, saved: bytes) -> None:
        file, level = io.BytesIO(saved), 0
        while file.tell() < len(saved):
            self.add(np.load(file), level)
            level += 1

    def cut(self, share: float) -> int:
        """The least key among the highest `share` of the records."""
        keys = np.concatenate([np.zeros(0, np.uint64), *self.levels])
        weights = np.repeat(2 ** np.arange(len(self.levels)), list(map(len, self.levels)) or 0)
        order = np.argsort(keys)[::-1]
        is_inside = weights[order].cumsum() <= round(share * int(weights.sum()))
        return int(keys[order][is_inside & (keys[order] != UNRANKED)].min(initial=2**64 - 1))
