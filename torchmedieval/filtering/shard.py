"""One shard, from its input to its published outputs. Every executor runs this."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from torchmedieval.errors import InputError
from torchmedieval.filtering.containers import Container, open_shard
from torchmedieval.filtering.folder import Draft, Folder, Receipt, bad_records
from torchmedieval.filtering.job import Job
from torchmedieval.filtering.layout import Shard
from torchmedieval.filtering.pool import Pool
from torchmedieval.filtering.tally import BINS, MOST_NAMED, Tally
from torchmedieval.formats.streams import display_name
from torchmedieval.inference.trained import Scores, TrainedModel
from torchmedieval.reports.rows import prediction_columns

Advance = Callable[[Shard, float], None]  # is told what share of a shard has been read


@dataclass(frozen=True)
class Sifted:
    """One piece of a shard."""

    outputs: list[Any]  # what goes to each folder
    tally: Tally
    bad: bytes  # a line of JSON for each record that was set aside


@dataclass(frozen=True)
class Sieve:
    job: Job
    trained: TrainedModel
    folders: Sequence[Folder]  # for the kept records or the scores, then any for the rejected
    pool: Pool
    advance: Advance = lambda shard, share: None

    def filter(self, shard: Shard) -> Receipt:
        """A shard that cannot be read gets no output, and a receipt that says why."""
        self.folders[0].check_claim()
        try:
            return self._filter(shard)
        except InputError as error:
            cause = str(error).removesuffix("; nothing from here on was read")
            receipt = Receipt(shard.name, shard.address, "", 0, Tally(), cause)
            self.folders[0].store_receipt(receipt)
            return receipt
        except FileNotFoundError:
            self.folders[0].check_claim()  # the likely reason why a draft has gone
            raise

    def _filter(self, shard: Shard) -> Receipt:
        with ExitStack() as files:
            whole = self.job.rule is not None
            source = files.enter_context(open_shard(shard.path, self.job.columns, whole))
            drafts = [files.enter_context(Draft(folder, shard.name)) for folder in self.folders]
            tally, bad = Tally(), None
            with ExitStack() as writing:
                writers = [writing.enter_context(source.writing(draft)) for draft in drafts]
                pieces = self.pool.map_pieces(partial(self._sift, shard, source), source.pieces)
                for sifted in writing.enter_context(closing(pieces)):
                    for write, output in zip(writers, sifted.outputs, strict=True):
                        write(output)
                    if sifted.bad:
                        name = bad_records(shard.name)
                        bad = bad or files.enter_context(Draft(self.folders[0], name))
                        bad.write(sifted.bad)
                    tally.add(sifted.tally)
                    self.advance(shard, source.share_read(shard.size))

            # The main output goes last: when it is there, all else is.
            everything = [*filter(None, [bad]), *reversed(drafts)]
            for draft in everything:
                draft.finish()
            for draft in reversed(drafts):
                made_by = recipe(self.job, shard, draft.folder)
                receipt = Receipt(shard.name, shard.address, made_by, draft.size, tally)
                draft.folder.check_claim()
                draft.folder.store_receipt(receipt)
            for draft in everything:
                draft.publish()
            return receipt

    def _sift(self, shard: Shard, source: Container, piece: Any) -> Sifted:
        parsed = source.parse(piece)
        scores = score(self.trained, parsed.records)
        if self.job.rule is None:
            kept = np.ones(len(parsed.rows), bool)
            ids = parsed.records["id"].to_pylist()
            columns = {"id": ids, **prediction_columns(self.trained, scores)}
            outputs = [source.scores(columns, self.trained.classes)]
        else:
            kept = self.job.rule.keeps(self.trained, scores)
            chosen = (kept, ~kept)[: len(self.folders)]
            outputs = [source.select(piece, parsed.rows[rows]) for rows in chosen]

        problems = [str(error) for error in parsed.bad.values()]
        originals = source.originals(piece, list(parsed.bad)) if problems else ()
        bad = "".join(
            json.dumps({"file": display_name(shard.path), "problem": problem, **original}) + "\n"
            for problem, original in zip(problems, originals, strict=True)
        )
        shown = shown_probability(self.job, scores)[scores.n_words > 0]
        histogram = np.bincount(np.minimum(shown * BINS, BINS - 1).astype(int), minlength=BINS)
        tally = Tally(
            kept=int(kept.sum()),
            dropped=int((~kept).sum()),
            bad=len(problems),
            without_words=len(kept) - len(shown),
            histogram=histogram.tolist(),
            first_bad=problems[:MOST_NAMED],
        )
        return Sifted(outputs, tally, bad.encode())


def score(trained: TrainedModel, records: Any) -> Scores:
    return trained.score(records) if len(records) else Scores.join([], trained.target)


def shown_classes(job: Job, n_classes: int) -> list[int]:
    """The histogram is of the highest probability among these."""
    if job.rule:
        return [label for label, _ in job.rule.labels]
    return [1] if n_classes == 2 else list(range(n_classes))


def shown_probability(job: Job, scores: Scores) -> np.ndarray:
    probabilities = scores.probabilities
    return probabilities[:, shown_classes(job, probabilities.shape[1])].max(axis=1)


def recipe(job: Job, shard: Shard, folder: Folder) -> str:
    """Equal for two runs only if they would write the same output."""
    spelling = "" if job.rule else shard.path  # a record without an id is named after its file
    facts = [job.settings, folder.role, spelling, shard.size, shard.version]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()
