"""Users' text stays text, in a terminal and in a spreadsheet."""

import re

# Control characters, and those that reorder or break a line.
UNSAFE_IN_TERMINAL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
UNSAFE_IN_RUNNING_TEXT = re.compile(UNSAFE_IN_TERMINAL.pattern.replace("\x00-", "\x00-\x08\x0b-"))
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def terminal_text(value: object) -> str:
    return UNSAFE_IN_TERMINAL.sub(lambda match: ascii(match[0])[1:-1], str(value))


def terminal_texts(texts: list[str]) -> list[str]:
    """Nothing printable is unsafe, so one look at them all is usually enough."""
    return texts if "".join(texts).isprintable() else list(map(terminal_text, texts))


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def running_text(text: str) -> str:
    """Like `terminal_text`, but lines and tabs stay."""
    return UNSAFE_IN_RUNNING_TEXT.sub(
        lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n")
    )
