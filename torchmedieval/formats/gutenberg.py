"""Project Gutenberg's English header, credits and licence, which are no part of a book."""

import re

START = re.compile(
    r"\n[ \t\xa0]*+\*{3} ?START OF (?:THE|THIS) PROJECT GUTENBERG(?:[^*]{0,300}\*{3}|.*)"
    r"|\n[ \t\xa0]*+\*END\*? ?THE SMALL PRINT.*",  # until 2002, the licence came first
    re.IGNORECASE,
)
END = re.compile(
    r"\n[ \t\xa0]*+(?:\*{3} ?)?(?:END|End) (?:OF|of) (?i:(?:the |this )?Project Gutenberg)",
)
CREDITS = re.compile(
    r"\s*+(?:Produced by|E-?text prepared by|This e-?(?:text|book) was (?:produced|prepared))"
    r".*+(?:\n *+\S.*+){0,7}(?=\n *+\n)",
    re.IGNORECASE,
)
HEADER_WITHIN = 30_000  # characters


def is_marked(head: bytes) -> bool:
    """Whether a file that starts so has boilerplate, rather than a mention of the project."""
    if b"Gutenberg" not in head and b"GUTENBERG" not in head:
        return False
    text = "\n" + head.decode(errors="replace")
    return bool(START.search(text) or END.search(text))


def strip_boilerplate(text: str) -> str:
    """The book alone. Any other text comes back as it is."""
    books = []
    rest = "\n" + text
    start = START.search(rest, 0, HEADER_WITHIN)
    if not start and not END.search(rest):
        return text
    begin = start.end() if start else 0
    while True:  # books are often joined into one file
        if credits := CREDITS.match(rest, begin, begin + 1000):
            begin = credits.end()
        end = END.search(rest, begin)
        books.append(rest[begin : end.start() if end else None].strip())
        if not end or not (start := START.search(rest, end.end())):
            return "\n\n".join(books)
        begin = start.end()
