"""Explanations in colour: orange speaks for a class and blue against it, the darker the more."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from rich.text import Text

from torchmedieval.explanation.text import Explanation, Passage
from torchmedieval.reports import tables
from torchmedieval.reports.marked import marked_passages, marks
from torchmedieval.reports.pages import render
from torchmedieval.reports.safe import running_text, terminal_text
from torchmedieval.reports.terminal import Terminal

SHADES = {
    -4: "#4fa3dc", -3: "#85c0e8", -2: "#b3d8f1", -1: "#dcedf9",
    1: "#fdebd3", 2: "#fad3a2", 3: "#f6b56b", 4: "#f0933a",
}  # fmt: skip
BARS = "▁▂▃▄▅▆▇█"
LONG_TEXT = 3  # passages; of a longer text, the terminal shows two
LONGEST_SHOWN = 4000  # characters of a passage, in the terminal
STRIP_CELLS = 160
MOST_FEATURES = 20


def strip(passages: list[Passage], most: int) -> list[tuple[int, float]]:
    """At most so many cells, each with its first passage and its passages' mean probability."""
    chances = np.array([passage.probability for passage in passages])
    cells = np.array_split(np.arange(len(passages)), min(most, len(passages)))
    return [(int(cell[0]), float(chances[cell].mean())) for cell in cells]


def verdict(explanation: Explanation) -> str:
    label = explanation.label if explanation.n_words else "no label, as it has no word"
    return f"{label}, P({explanation.about}) = {explanation.probability:.3f}"


def sum_table(explanation: Explanation) -> tables.Table:
    features = sorted(explanation.features.items(), key=lambda item: -abs(item[1]))
    if len(features) > MOST_FEATURES:
        rest = features[MOST_FEATURES:]
        features = [(name, share) for name, share in features[:MOST_FEATURES] if share]
    else:
        rest = []
    rows = [("bias", "", explanation.bias)]
    rows += [(name, f"{explanation.values[name]:.4g}", share) for name, share in features]
    if others := [share for _, share in rest if share]:
        rows.append((f"{len(others)} more features", "", sum(others)))
    if (shares := explanation.shares).any():
        for name, ours in (("words for", shares > 0), ("words against", shares < 0)):
            rows.append((name, f"{np.count_nonzero(ours):,}", np.einsum("i,i", shares, ours)))
    rows.append(("= logit", "", explanation.logit))
    cells = [[name, value, f"{share + 0:+.3f}"] for name, value, share in rows]
    return tables.Table("The sum", ["part", "value", "share"], cells, bars=[row[2] for row in rows])


def explanation_tables(explanation: Explanation) -> list[tables.Table]:
    sides = zip((explanation.about, explanation.against), explanation.strongest, strict=True)
    return [
        sum_table(explanation),
        *(tables.words(f"For {n}", found) for n, found in sides if found),
    ]


def print_explanation(explanation: Explanation, name: str) -> None:
    terminal, whole, passages = Terminal(), explanation.text, explanation.passages

    def painted(text: str, level: int) -> Text:
        return Text(text, f"#000000 on {SHADES[level]}" + (" underline" if level < 0 else ""))

    def show(passage: Passage) -> None:
        text, done, end = Text(), passage.start, min(passage.end, passage.start + LONGEST_SHOWN)
        spans, levels, _ = marks(explanation, done, end)
        for (start, stop), level in zip(spans.tolist(), levels.tolist(), strict=True):
            text.append(running_text(whole[done:start]))
            text.append(painted(terminal_text(whole[start:stop][:LONGEST_SHOWN]), level))
            done = stop
        text.append(running_text(whole[done:end]) + "…" * (end < passage.end))
        text.rstrip()
        terminal.console.print(text)

    terminal.say(f"{name}: {verdict(explanation)}", "bold")
    if (
        terminal.console.color_system
        and not terminal.console.no_color
        and explanation.weights.any()
    ):
        sides = (explanation.about, 3), (explanation.against, -3)
        terminal.console.print(*(painted(terminal_text(f" for {n} "), level) for n, level in sides))
    terminal.say()
    if len(passages) <= LONG_TEXT:
        show(Passage(0, len(explanation.text), explanation.probability))
    else:
        terminal.say(f"P({explanation.about}) of its {len(passages):,} passages, in order", "bold")
        cells = strip(passages, min(terminal.console.width, 100))
        bars = [Text(BARS[min(int(8 * p), 7)], SHADES[4 if p > 0.5 else -4]) for _, p in cells]
        terminal.console.print(*bars, sep="")
        for title, choose in (("Highest", max), ("Lowest", min)):
            passage = choose(passages, key=lambda passage: passage.probability)
            terminal.say()
            place = f"characters {passage.start:,} to {passage.end:,}"
            terminal.say(f"{title}, {passage.probability:.3f}: {place}", "bold")
            show(passage)
    terminal.side_by_side(explanation_tables(explanation))


def explanation_page(explanation: Explanation, name: str) -> Iterator[bytes]:
    """A part at a time, since the page is several times the size of its text."""
    passages = explanation.passages or [Passage(0, len(explanation.text), explanation.probability)]
    above, below = render(
        "explanation.html",
        title=name,
        explanation=explanation,
        verdict=verdict(explanation),
        tables=explanation_tables(explanation),
        shades=SHADES,
        strip=strip(passages, STRIP_CELLS) if len(passages) > 1 else [],
    ).split("<!-- passages -->")
    return chain([above.encode()], marked_passages(explanation, passages), [below.encode()])


def top_words_lead(n_texts: int) -> str:
    return f"The words of these {n_texts:,} texts with the largest mean share of a text's logit."


def print_top_words(top: dict[str, Any], n_texts: int) -> None:
    terminal = Terminal()
    terminal.say(top_words_lead(n_texts))
    terminal.side_by_side(tables.words_by_class(top))


def top_words_page(top: dict[str, Any], n_texts: int) -> str:
    lead, found = top_words_lead(n_texts), tables.words_by_class(top)
    return render("words.html", title="The words that weigh most", lead=lead, tables=found)
