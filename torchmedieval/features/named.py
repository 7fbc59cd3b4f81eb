"""Hand-made features: word lists and patterns, as counts, presence or rates."""

import re
import threading
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress, count

import numpy as np
import pyarrow as pa

from torchmedieval.config.settings import NamedFeature
from torchmedieval.errors import InputError
from torchmedieval.features.alphabet import shared_alphabet
from torchmedieval.features.kernels.bags import Bags
from torchmedieval.features.kernels.scanner import Tokens, scan
from torchmedieval.formats.arrays import from_strings

RATE_PER = 1000  # words
MEMORY_BITS = 20  # a cache of 2^20 words, indexed by the top bits of their hashes
# Patterns that may match a newline or the string's ends, such as [^…], flags, \W, \A and \x0a.
# They are run on each word, not on the words joined by newlines.
SEES_PAST_THE_WORD = re.compile(r"\[\^|\(\?[\w-]|\\[^\WwdbS]|\\b-")


class NamedFeatures:
    """Counts the features in texts. Letter case is ignored, but accents are not."""

    def __init__(self, features: Mapping[str, NamedFeature]) -> None:
        self.features = features
        self.measures = np.array([feature.measure for feature in features.values()])
        self.alphabet = shared_alphabet(True, None, ())
        self.patterns: list[tuple[int, re.Pattern[str], bool]] = []
        self.single_words: dict[str, list[int]] = {}
        self.phrases: set[tuple[int, tuple[str, ...]]] = set()
        for column, (name, feature) in enumerate(features.items()):
            if feature.pattern:
                self.patterns.append((column, *_compile(feature.pattern)))
            for entry in feature.words:
                tokens = self.scan(from_strings([entry]))
                words = tuple(np.array(tokens.vocabulary())[tokens.ids].tolist())
                if not words:
                    raise InputError(f"features.named.{name}: {entry!r} holds no word")
                if len(words) == 1:
                    self.single_words.setdefault(words[0], []).append(column)
                else:
                    self.phrases.add((column, words))
        self._hashes = np.zeros(1 << MEMORY_BITS, np.uint64)  # costs nothing until used
        self._bits = np.zeros((1 << MEMORY_BITS, -(-len(features) // 8)), np.uint8)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Mapping[str, NamedFeature]]]:
        return NamedFeatures, (self.features,)

    def scan(self, texts: pa.Array, spans: bool = False) -> Tokens:
        return scan(texts, self.alphabet, spans)

    def _match(self, words: list[str]) -> np.ndarray:
        """[words, features]"""
        matches = np.zeros((len(words), len(self.features)), np.uint8)
        for row in compress(count(), map(self.single_words.get, words)):
            matches[row, self.single_words[words[row]]] = 1
        lines, ends = "\n".join(words), np.cumsum([len(word) + 1 for word in words])
        for column, pattern, reads_lines in self.patterns:
            if not reads_lines:
                matches[list(compress(count(), map(pattern.search, words))), column] = 1
            elif places := list(map(re.Match.start, pattern.finditer(lines))):
                matches[ends.searchsorted(places, "right"), column] = 1
        return matches

    def _recall(self, tokens: Tokens) -> np.ndarray:
        """`_match` for the vocabulary, cached by each word's hash."""
        slots = (tokens.hashes >> 64 - MEMORY_BITS).astype(np.intp)
        with self._lock:
            is_new, bits = self._hashes[slots] != tokens.hashes, self._bits.take(slots, axis=0)
        if len(new := np.flatnonzero(is_new)):
            bits[new] = np.packbits(self._match(_spell(tokens, is_new)), axis=1)
            with self._lock:
                self._hashes[slots[new]] = tokens.hashes[new]
                kept = new[self._hashes[slots[new]] == tokens.hashes[new]]  # one word to a slot
                self._bits[slots[kept]] = bits[kept]
        return np.unpackbits(bits, axis=1, count=len(self.features))

    def occurrences(self, tokens: Tokens) -> tuple[np.ndarray, list[tuple[int, np.ndarray]]]:
        """Which features each distinct word counts for: [vocabulary, features]; and for each
        phrase, its feature and the tokens at which it starts."""
        ids = dict(zip(tokens.vocabulary(), count())) if self.phrases else {}
        found = []
        for column, words in self.phrases:
            starts = np.flatnonzero(tokens.ids == ids.get(words[0], 0))
            text_ends = tokens.offsets[np.searchsorted(tokens.offsets, starts, side="right")]
            starts = starts[starts + len(words) <= text_ends]
            for position, word in enumerate(words[1:], 1):
                starts = starts[tokens.ids[starts + position] == ids.get(word, 0)]
            found.append((column, starts))
        return self._recall(tokens), found

    def count(self, tokens: Tokens) -> np.ndarray:
        """[texts, features]: how many words match each feature."""
        matches, phrases = self.occurrences(tokens)
        texts = Bags(tokens.ids, tokens.offsets, np.ones(len(tokens.words), np.float32))
        counts = texts.times(matches.astype(np.float32)).astype(np.float64)
        for column, starts in phrases:
            np.add.at(counts[:, column], np.searchsorted(tokens.offsets, starts, "right") - 1, 1)
        return counts

    @property
    def needs_length(self) -> bool:
        return any("rate" in feature.measure for feature in self.features.values())

    def measure(self, counts: np.ndarray, n_words: np.ndarray) -> np.ndarray:
        """From counts to the values that the model weighs."""
        if (counts < 0).any():
            name = list(self.features)[np.nonzero(counts < 0)[1][0]]
            raise InputError(f"column {name!r} holds counts, and one is negative")
        values = np.where(self.measures == "presence", counts > 0, counts)
        rates = np.isin(self.measures, ["rate", "log_rate"])
        values[:, rates] *= RATE_PER / np.maximum(n_words, 1)[:, None]
        return np.where(self.measures == "log_rate", np.log1p(values), values)


def _compile(pattern: str) -> tuple[re.Pattern[str], bool]:
    """The pattern, and whether it can search many words at once, one to a line."""
    pattern = unicodedata.normalize("NFC", pattern)
    flags = 0 if pattern.islower() else re.IGNORECASE  # which is slower
    if SEES_PAST_THE_WORD.search(pattern):
        return re.compile(pattern, flags), False
    return re.compile(f"(?:{pattern}).*", flags | re.MULTILINE), True  # then on to the next word


def _spell(tokens: Tokens, wanted: np.ndarray) -> list[str]:
    """Part of the vocabulary."""
    lengths = np.diff(tokens.letter_offsets)
    letters, ends = tokens.letters[np.repeat(wanted, lengths)], np.cumsum(lengths[wanted])
    return replace(tokens, letters=letters, letter_offsets=np.append(0, ends)).vocabulary()
