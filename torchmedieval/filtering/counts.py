"""What became of the records of a piece, of a shard or of a whole run."""

from dataclasses import dataclass, field

BINS = 20
MOST_NAMED = 10  # bad records named on the terminal, for each shard; all are saved


@dataclass
class Counts:
    kept: int = 0
    dropped: int = 0
    bad: int = 0
    without_words: int = 0  # these are kept or dropped too, but are not in the histogram
    histogram: list[int] = field(default_factory=lambda: [0] * BINS)
    first_bad: list[str] = field(default_factory=list)

    @property
    def read(self) -> int:
        return self.kept + self.dropped + self.bad

    def add(self, other: "Counts") -> None:
        self.kept += other.kept
        self.dropped += other.dropped
        self.bad += other.bad
        self.without_words += other.without_words
        self.histogram = [a + b for a, b in zip(self.histogram, other.histogram, strict=True)]
        self.first_bad = (self.first_bad + other.first_bad)[:MOST_NAMED]
