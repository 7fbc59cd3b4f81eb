"""The weights of named features, with their standard errors and tests."""

from torchmedieval.reports.measures import Figures
from torchmedieval.reports.tables import MOST_CONFUSED, Table, number


def estimates(metrics: Figures) -> list[Table]:
    """One for each class but the reference."""
    if not (found := metrics["estimates"]):
        return []
    tables = []
    for label, features in list(found["contrasts"].items())[:MOST_CONFUSED]:
        tested = any(row["p"] is not None for row in features.values())
        headings = ["feature", "weight", "odds ratio"]
        headings += ["std. error", "z", "p", "95% interval"] * tested
        rows = [[name, *estimate_cells(row)][: len(headings)] for name, row in features.items()]
        bars = [0, *(row["weight"] for row in list(features.values())[1:])]
        title = f"Estimates: {label} against {found['reference']}"
        tables.append(Table(title, headings, rows, bars=() if tested else bars))

    notes, weights = tables[-1].notes, list(metrics["coefficients"].values())[1:]
    if dropped := sum(not (any(w.values()) if isinstance(w, dict) else w) for w in weights):
        notes.append(f"{dropped} of {len(weights)} features have a weight of exactly zero.")
    if "log_likelihood" in found:
        fit = "Log-likelihood {log_likelihood:.6f} (null {null_log_likelihood:.6f})"
        notes.append(f"{fit.format(**found)}; pseudo-R² {found['pseudo_r2']:.6f}.")
    if test := found.get("likelihood_ratio"):
        result = "χ²({degrees_of_freedom}) = {statistic:.3f}, p = {p:.4g}".format(**test)
        notes.append(f"Likelihood-ratio test: {result}.")
    if metrics["temperature"]:
        notes.append("These are the weights before the temperature multiplies them.")
    if (left_out := len(found["contrasts"]) - len(tables)) > 0:
        notes.append(f"metrics.json has the estimates of {left_out:,} more classes.")
    notes += found["notes"]
    return tables


def estimate_cells(row: Figures) -> list[str]:
    return [
        f"{row['weight']:.6f}" if row["weight"] else "0",
        number(row["odds_ratio"], ".4g"),
        number(row["standard_error"], ".4g"),
        number(row["z"], ".2f"),
        p_value(row["p"]),
        "{:.3f} to {:.3f}".format(*row["interval"]) if row["interval"] else "-",
    ]


def p_value(p: float | None) -> str:
    return "<0.0001" if p is not None and p < 1e-4 else number(p, ".4f")
