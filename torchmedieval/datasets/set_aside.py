"""Bad rows and files that have one cause are reported in one line."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from torchmedieval.errors import InputError

SetAside = Callable[[InputError], None]
MOST_PLACES, MOST_CAUSES = 10, 1000
PARTICULARS = re.compile(r"\d+|(?<=not )['\"].*")  # what differs between rows with one cause


@dataclass
class Cause:
    """Errors that read "place: cause", with the same cause."""

    first: InputError
    count: int = 1
    places: list[str] = field(default_factory=list)  # of some of the others

    def error(self) -> InputError:
        if self.count == 1:
            return self.first
        places = ", ".join(self.places) + ", ..." * (self.count - 1 > len(self.places))
        return InputError(f"{self.first} (and {self.count - 1:,} more: {places})")


@dataclass
class Causes:
    """Takes errors one by one, and merges those with the same cause."""

    report: SetAside
    found: dict[str, Cause] = field(default_factory=dict)

    def __call__(self, error: InputError) -> None:
        place, _, message = str(error).partition(": ")
        key = PARTICULARS.sub("", message or place)
        if cause := self.found.get(key):
            cause.count += 1
            if len(cause.places) < MOST_PLACES:
                cause.places.append(place)
            return
        if len(self.found) == MOST_CAUSES:  # keeps memory flat
            self.flush()
        self.found[key] = Cause(error)

    def flush(self) -> None:
        found, self.found = self.found, {}
        for cause in found.values():
            self.report(cause.error())

    def raise_commonest(self) -> None:
        """For when no row is left: the commonest cause is then the reason to refuse."""
        if self.found:
            commonest = max(self.found, key=lambda key: self.found[key].count)
            raise self.found.pop(commonest).error()


@contextmanager
def by_cause(set_aside: SetAside | None) -> Iterator[Causes | None]:
    """A stand-in for `set_aside` that hands it one error for each cause, on leaving the block."""
    causes = Causes(set_aside) if set_aside else None
    try:
        yield causes
    finally:
        if causes:
            causes.flush()
