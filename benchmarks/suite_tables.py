"""The suite's results as Markdown."""

from statistics import mean
from typing import Any

from benchmarks.clock import markdown
from benchmarks.learners import PEERS

Result = dict[str, Any]
Results = dict[str, dict[str, Result]]  # by task, then by tool
BEST_PEER = "Best peer"
COSTS = {  # each gets a table, if it was measured
    "cpu_seconds": "Training, CPU s",
    "peak_mb": "Peak memory, MB",
    "mb_per_second": "Scoring, MB/s",
    "mb_per_cpu_second": "Scoring, MB per CPU second",
    "file_mb": "Model file, MB",
}


def quality(result: Result) -> float:
    return next(iter(result["metrics"].values()))


def figures(by_tool: dict[str, Result]) -> dict[str, dict[str, float]]:
    """One task's metrics, by name and then by tool."""
    found: dict[str, dict[str, float]] = {}
    for tool, result in by_tool.items():
        for name, value in result["metrics"].items():
            row = found.setdefault(name, {})
            row[tool] = value
            if tool in PEERS:
                row[BEST_PEER] = max(value, row.get(BEST_PEER, value))
    return found


def quality_table(results: Results, tools: list[str]) -> str:
    columns, rows, firsts = [*tools, BEST_PEER], [], []
    for task, by_tool in results.items():
        metrics = figures(by_tool)
        rows += [(task, name, row) for name, row in metrics.items()]
        firsts.append(next(iter(metrics.values()), {}))
    everywhere = [tool for tool in columns if all(tool in row for row in firsts)]
    means = {tool: mean(row[tool] for row in firsts) for tool in everywhere}
    cells = [
        [task, name, *(f"{row[tool]:.1f}" if tool in row else "" for tool in columns)]
        for task, name, row in [*rows, ("Mean", "each task's first", means)]
    ]
    return markdown(["Task", "Metric, %", *columns], cells, text_columns=2)


def seconds_cell(tool: str, by_tool: dict[str, Result]) -> str:
    """Beside a peer's time: its ratio to our quickest setting that is at least as accurate."""
    if tool not in by_tool:
        return ""
    seconds = by_tool[tool]["seconds"]
    ours = [result for name, result in by_tool.items() if name not in PEERS]
    if tool not in PEERS or not ours:
        return f"{seconds:.2f}"
    times = [result["seconds"] for result in ours if quality(result) >= quality(by_tool[tool])]
    return f"{seconds:.2f} ({seconds / min(times):.1f}x)" if times else f"{seconds:.2f} (unmatched)"


def cost_table(results: Results, tools: list[str], key: str) -> str:
    style = ",.0f" if key == "peak_mb" else ".2f"
    rows = [
        [task, *(format(by_tool[tool][key], style) if tool in by_tool else "" for tool in tools)]
        for task, by_tool in results.items()
    ]
    return markdown([COSTS[key], *tools], rows)


def report(attempts: Results) -> str:
    failures = "".join(
        f"- {tool} failed on {task}: {result['failure']}\n"
        for task, by_tool in attempts.items()
        for tool, result in by_tool.items()
        if "failure" in result
    )
    results = {
        task: {tool: result for tool, result in by_tool.items() if "failure" not in result}
        for task, by_tool in attempts.items()
    }
    tools = list(dict.fromkeys(tool for by_tool in results.values() for tool in by_tool))
    tools.sort(key=PEERS.__contains__)
    measured = {
        key for by_tool in results.values() for result in by_tool.values() for key in result
    }
    seconds = [
        [task, *(seconds_cell(t, by_tool) for t in tools)] for task, by_tool in results.items()
    ]
    tables = [quality_table(results, tools), markdown(["Training, s", *tools], seconds)]
    tables += [cost_table(results, tools, key) for key in COSTS if key in measured]
    return "\n".join([*tables, failures])
