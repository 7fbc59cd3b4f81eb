"""Cutting texts into passages of about a hundred words, at the most natural break nearby."""

from typing import Any

import numpy as np
import pyarrow as pa

from torchmedieval.errors import InputError
from torchmedieval.features.kernels.jit import kernel
from torchmedieval.formats.arrays import from_numpy, from_utf8
from torchmedieval.formats.texts import batch_slices, row_sizes, utf8_buffers
from torchmedieval.inference.trained import Scores, TrainedModel

USUAL_WORDS, FEWEST_WORDS, MOST_WORDS = 100, 20, 150
# What a break is worth, in words away from the usual length.
SENTENCE, LINE, PARAGRAPH = 25, 30, 110


def cut(table: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """A record for each passage, and where it lies in its text: [passages, 2], in characters.

    The passages of a text cover it exactly, and keep its other columns.
    """
    if "text" not in table.column_names:
        raise InputError("passages need texts, and this input has only numbers")
    data, bounds = utf8_buffers(table["text"])
    found = _cut(data, bounds)
    texts = from_utf8(data, np.append(found[:, 1], len(data)))
    owners = from_numpy(found[:, 0].copy())
    others = [name for name in table.column_names if name != "text"]
    columns = [table[name].take(owners) for name in others]
    return pa.Table.from_arrays([texts, *columns], ["text", *others]), found[:, 2:]


def score_passages(trained: TrainedModel, passages: pa.Table) -> Scores:
    """In batches, since the passages of one text can be of any size in all."""
    return trained.score_all(passages[rows] for rows in batch_slices(row_sizes(passages)))


@kernel
def _cut(data: Any, bounds: Any) -> Any:
    """For each passage: its text, its first byte in `data`, and its span in characters."""
    found = np.empty((len(bounds) + len(data) // (2 * FEWEST_WORDS), 4), np.int64)
    starts, count = np.empty(len(data) // 2 + 2, np.int64), 0
    for row in range(len(bounds) - 1):
        text = data[bounds[row] : bounds[row + 1]]
        n_words, after_space = 0, True
        for at in range(len(text)):  # a word's start is unpredictable, so write always
            starts[np.uint64(n_words)] = at
            n_words += after_space & (text[at] > 32)
            after_space = text[at] <= 32
        word = byte = character = 0
        while True:
            word = _next_break(text, starts[:n_words], word)
            end = starts[word] if word < n_words else len(text)
            while word < n_words and text[end - 1] == 32 and text[end - 2] <= 32:
                end -= 1  # an indent goes with its line
            size = 0
            for code in text[byte:end]:
                size += code & 0xC0 != 0x80
            found[count] = row, bounds[row] + byte, character, character + size
            byte, character, count = end, character + size, count + 1
            if word == n_words:
                break
    return found[:count]


@kernel
def _next_break(text: Any, starts: Any, first: int) -> int:
    """The word that begins the next passage, given the one that begins this one."""
    best, left = len(starts), len(starts) - first
    best_merit = PARAGRAPH - abs(left - USUAL_WORDS) if left <= MOST_WORDS else -MOST_WORDS
    last_indent = 0
    for size in range(min(MOST_WORDS, left - FEWEST_WORDS) + 1):
        at, newlines, indent = starts[first + size] - 1, 0, 0
        while at >= 0 and text[at] <= 32:
            newlines += text[at] == 10
            indent += newlines == 0
            at -= 1
        if size >= FEWEST_WORDS:
            # A wide gap, or a paragraph set further in or out, as where a poem meets its notes.
            if newlines > 2 or (newlines == 2 and indent != last_indent):
                return first + size
            merit = (0, LINE, PARAGRAPH)[newlines] - abs(size - USUAL_WORDS)
            merit += SENTENCE * (text[at] in (33, 46, 63))  # ! . ?
            if merit > best_merit:
                best, best_merit = first + size, merit
        if newlines > 1 or (size == 0 and (newlines or at < 0)):
            last_indent = indent
    return best
