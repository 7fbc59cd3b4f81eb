"""Keep or drop the records of JSONL (plain, gz, zst) or Parquet shards. Run again, it resumes."""

import argparse
import json
import shutil
import sys
from importlib.util import find_spec

from torchmedieval.cli.inputs import SOME_SET_ASIDE, add_model_argument
from torchmedieval.errors import InputError
from torchmedieval.filtering import NEEDS_DATATROVE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="files, folders, globs or fsspec URLs")
    add("--out", required=True, metavar="DIR", help="gets one file for each shard")
    aim = parser.add_mutually_exclusive_group(required=True).add_argument
    aim("--keep", action="append", metavar="LABEL", help="keep these records; may be repeated")
    aim("--drop", action="append", metavar="LABEL", help="keep all others; may be repeated")
    aim("--scores", action="store_true", help="write only each record's id and score")
    add(
        "--threshold",
        type=float,
        metavar="P",
        help="a record has LABEL if its probability is at least P (default: if predict says so)",
    )
    add("--rejected", metavar="DIR", help="save the records that are dropped")
    add("--text-column", default="text", metavar="NAME", help="default: text; nested: doc.body")
    add("--id-column", default="id", metavar="NAME", help="for --scores; default: id")

    add = parser.add_argument_group("many machines, with datatrove").add_argument
    add("--executor", choices=["local", "slurm"], help="default: all cores, in this process")
    add("--tasks", type=count, metavar="N", help="default: one a core, or 100 under Slurm")
    add("--workers", type=count, metavar="N", help="how many tasks may run at once")
    add(
        "--sbatch",
        action="append",
        default=[],
        type=sbatch_option,
        metavar="NAME=VALUE",
        help="an option for sbatch, such as partition=cpu or time=2:00:00; may be repeated",
    )


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def sbatch_option(text: str) -> tuple[str, str]:
    name, _, value = text.lstrip("-").partition("=")
    return name, str(count(value)) if name == "cpus-per-task" else value


def check(options: argparse.Namespace) -> None:
    if options.scores and (options.threshold is not None or options.rejected):
        raise InputError("--scores drops no record, so it takes no --threshold or --rejected")
    if (options.tasks or options.workers) and not options.executor:
        raise InputError("--tasks and --workers need --executor")
    if options.sbatch and options.executor != "slurm":
        raise InputError("--sbatch needs --executor slurm")
    if options.executor and not find_spec("datatrove"):
        raise InputError(f"--executor: {NEEDS_DATATROVE}")
    if options.executor == "slurm" and not shutil.which("sbatch"):
        raise InputError("--executor slurm: there is no sbatch here; run this on a login node")


def run(options: argparse.Namespace) -> int:
    check(options)

    from torchmedieval.filtering.job import make_job
    from torchmedieval.filtering.run import filter_shards, make_plan, started
    from torchmedieval.filtering.summary import Report
    from torchmedieval.system.parallel import thread_count

    labels = options.keep or (), options.drop or ()
    columns = options.text_column, options.id_column
    job, trained = make_job(options.model, *labels, options.threshold, *columns)
    plan = make_plan(job, options.paths, options.out, options.rejected)
    report = Report(plan, trained)
    with started(plan):
        with report.progress():
            if options.executor and plan.to_do:
                from torchmedieval.filtering import cluster

                with cluster.following(plan, report.finished):
                    if options.executor == "local":
                        cluster.run_local(plan, options.tasks, options.workers)
                    else:
                        sbatch = dict(options.sbatch)
                        cluster.run_slurm(plan, options.tasks, options.workers, sbatch)
            else:
                filter_shards(plan, trained, thread_count(), report.advance, report.finished)
        plan.folders[0].store("summary.json", report.as_json())

    print(report.as_text(), file=sys.stderr)
    if not sys.stdout.isatty():
        print(json.dumps(report.as_json()))
    return SOME_SET_ASIDE if report.tally.bad or report.broken else 0
