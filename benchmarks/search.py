"""Each tool's search over its settings on validation data, and which of them are kept."""

import json
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TypedDict

import numpy as np

from benchmarks.clock import timed
from benchmarks.tools import OURS, SKLEARN, TOOLS, Rows, Setting, Tool, hashed_counts, sklearn_model

NEAR_FASTEST = 1.15  # closer than this is noise, so the more accurate setting is kept
NEAR_BEST = 1.05  # the last of a peer's accuracy can cost most of its time
SHORT_TRIAL = 0.8  # processor seconds; a shorter time is noisy, and is taken twice


class Trial(TypedDict):
    setting: Setting
    error: float  # on validation data
    cpu: float  # seconds of training


def describe(setting: Setting) -> str:
    shown = {name: value for name, value in setting.items() if value != ""}
    return ", ".join(f"{name} {json.dumps(value)}" for name, value in shown.items()).replace(
        '"', ""
    )


def climb(tool: Tool, error_of: Callable[[Setting], float]) -> None:
    """Improve one setting at a time, until a whole round changes nothing."""
    best, before = min(tool.starts, key=error_of), None
    while best != before:
        before = best
        for name, values in tool.axes.items():
            at = values.index(best[name])
            for onward in (values[at + 1 :], values[:at][::-1]):
                for value in onward:
                    if error_of(best | {name: value}) < error_of(best):
                        best = best | {name: value}
                    elif not isinstance(value, str):  # a number: further on is worse still
                        break


def search(name: str, train: Rows, held_out: Rows, work: Path, budget: float) -> list[Trial]:
    """After the tool's starts, no new trial begins once `budget` processor seconds are spent."""
    tool, trials = TOOLS[name], {}
    # A work is often wrong as a whole, so a few long ones would otherwise decide the search.
    _, group, sizes = np.unique(held_out.groups, return_inverse=True, return_counts=True)
    weights = np.minimum(sizes.mean() / sizes[group], 1)

    @cache
    def prepared(punctuation: bool) -> list[object]:
        parts, setting = {"train": train, "held-out": held_out}, {"punctuation": punctuation}
        return [tool.prepare(r, setting, work / f"{n}-{punctuation}") for n, r in parts.items()]

    @cache
    def counted(features: str) -> tuple[float, object, object]:
        time, counts = timed(partial(hashed_counts, train.texts, features))
        return time.cpu, counts, hashed_counts(held_out.texts, features)

    def attempt(setting: Setting) -> tuple[float, np.ndarray]:
        if name == SKLEARN:  # counting is most of its time, and the same for every model
            cpu, x, x_held_out = counted(setting["features"])
            time, model = timed(lambda: sklearn_model(setting, len(train.y)).fit(x, train.y))
            return cpu + time.cpu, model.predict(x_held_out)
        x, x_held_out = prepared(setting.get("punctuation", False))
        time, model = timed(lambda: tool.train(x, setting, train))
        predicted = tool.predict(model, x_held_out)
        if time.cpu < SHORT_TRIAL:
            time = min(time, timed(lambda: tool.train(x, setting, train))[0], key=lambda t: t.cpu)
        return time.cpu, predicted

    spent = 0.0

    def error_of(setting: Setting) -> float:
        nonlocal spent
        if (key := describe(setting)) not in trials:
            if spent > budget and setting not in tool.starts:
                return 1.0
            try:
                time, (cpu, predicted) = timed(partial(attempt, setting))
            except RuntimeError as error:  # fastText can diverge
                print(f"{name}, {key}: {error}", file=sys.stderr)
                return 1.0
            spent += time.cpu
            error = float(np.average(predicted != held_out.y, weights=weights))
            trials[key] = Trial(setting=setting, error=error, cpu=cpu)
            print(f"{name}, {key}: {error:.2%} in {cpu:.2f} CPU s", file=sys.stderr)
        return trials[key]["error"]

    climb(tool, error_of)
    return list(trials.values())


def fastest(trials: list[Trial]) -> Trial:
    least = min(trial["cpu"] for trial in trials)
    return most_accurate([trial for trial in trials if trial["cpu"] <= NEAR_FASTEST * least])


def most_accurate(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: (trial["error"], trial["cpu"]))


def unbeaten(trials: list[Trial]) -> list[Trial]:
    """From the fastest on, each that errs less than all before it."""
    front = [fastest(trials)]
    while better := [trial for trial in trials if trial["error"] < front[-1]["error"]]:
        front.append(fastest(better))
    return front


def kept(name: str, trials: list[Trial]) -> Iterator[tuple[list[str], Trial]]:
    """The settings to time and test, quickest first, each with the reasons for keeping it."""
    best = most_accurate(trials)
    roles = [("fastest", fastest(trials)), ("most accurate", best)]
    if name == OURS:
        roles.append(("defaults", trials[0]))
        extra = [("in between", trial) for trial in unbeaten(trials)]
    else:
        near = [trial for trial in trials if trial["error"] <= NEAR_BEST * best["error"]]
        extra = [("near its best", fastest(near))]
    for trial in sorted(trials, key=lambda trial: trial["cpu"]):
        own = [role for role, t in roles if t is trial] or [role for role, t in extra if t is trial]
        if own:
            yield own, trial
