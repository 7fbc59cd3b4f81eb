"""Many shards: find out which are still to do, have them done, and sum up."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from torchmedieval.errors import InputError
from torchmedieval.filtering.containers import NotAShard, open_shard
from torchmedieval.filtering.folder import Folder, Receipt
from torchmedieval.filtering.job import Job
from torchmedieval.filtering.layout import Shard, find_shards, refuse_overlap
from torchmedieval.filtering.pool import Pool
from torchmedieval.filtering.shard import Advance, Sieve, recipe
from torchmedieval.formats import MissingColumn
from torchmedieval.inference.trained import TrainedModel


@dataclass(frozen=True)
class Plan:
    job: Job
    folders: list[Folder]
    done: list[Receipt]  # by an earlier run
    to_do: list[Shard]  # the largest first, so that none is left to run alone at the end
    stale: list[tuple[Folder, str]]  # what earlier runs left that is of no use to this one
    n_outdated: int  # the outputs among that which other settings or inputs made


def make_plan(job: Job, paths: Sequence[str], out: str, rejected: str | None = None) -> Plan:
    """Refuse whatever would lose data. Nothing is changed yet."""
    if not out or rejected == "":
        raise InputError("the name of an output folder is empty")
    run = uuid.uuid4().hex[:12]
    folders = [Folder(out, "kept", run), *([Folder(rejected, "rejected", run)] if rejected else [])]
    shards = find_shards(paths)
    refuse_overlap(paths, shards, [folder.place for folder in folders])

    surveys = [survey(folder, job, shards) for folder in folders]
    done = set.intersection(*(current for _, current, _ in surveys))
    to_do = sorted((shard for shard in shards if shard.name not in done), key=lambda s: -s.size)
    if not done:
        refuse_if_unreadable(job, to_do)
    stale = [
        (folder, name)
        for folder, (receipts, _, _) in zip(folders, surveys, strict=True)
        for name in receipts.keys() - done
    ]
    receipts, _, outdated = surveys[0]
    return Plan(job, folders, [receipts[name] for name in sorted(done)], to_do, stale, outdated)


def survey(
    folder: Folder, job: Job, shards: Sequence[Shard]
) -> tuple[dict[str, Receipt], set[str], int]:
    """A folder's receipts, the names of its outputs that are current, and how many are not."""
    by_name, receipts = {shard.name: shard for shard in shards}, folder.receipts()
    sizes = folder.sizes(by_name.keys() | receipts.keys())
    current, outdated = set(), 0
    for name in sorted(sizes):
        shard, receipt = by_name.get(name), receipts.get(name)
        advice = "remove it, or choose another folder"
        if receipt is None or receipt.broken:
            raise InputError(f"{folder.place}/{name}: exists, and is not from filter; {advice}")
        if shard is None or shard.address != receipt.input:
            # To leave it would pass it off as new, and its input may be gone for good.
            raise InputError(
                f"{folder.place}/{name}: was made from {receipt.input}, "
                f"which this run would not write there; {advice}"
            )
        if (receipt.recipe, receipt.size) == (recipe(job, shard, folder), sizes[name]):
            current.add(name)
        else:
            outdated += 1
    return receipts, current, outdated


def refuse_if_unreadable(job: Job, shards: Sequence[Shard]) -> None:
    """A misspelt column should cost neither a night on the cluster nor an earlier run's output."""
    mistakes, damaged = [], False
    for shard in shards:
        try:
            with open_shard(shard.path, job.columns) as source:
                if not source.is_empty:
                    return
        except (MissingColumn, NotAShard) as error:
            mistakes.append(error)
        except InputError:
            damaged = True
    missing = [error for error in mistakes if isinstance(error, MissingColumn)]
    if missing or (mistakes and not damaged):
        raise (missing or mistakes)[0]


@contextmanager
def started(plan: Plan) -> Iterator[None]:
    """Stale outputs all go first, so that no run, however it ends, leaves old and new mixed."""
    try:
        for folder in plan.folders:
            folder.claim()
        for folder, name in plan.stale:
            folder.forget(name)
        yield
    finally:
        for folder in plan.folders:
            folder.release()


def filter_shards(
    plan: Plan,
    trained: TrainedModel,
    threads: int,
    advance: Advance,
    finished: Callable[[Receipt], None],
) -> None:
    """In this process."""
    pool = Pool(threads)
    sieve = Sieve(plan.job, trained, plan.folders, pool, advance)
    with closing(pool.map_shards(sieve.filter, plan.to_do)) as receipts:
        for receipt in receipts:
            finished(receipt)
