"""CoNLL-U treebanks: the sentences, without their annotation."""

import re

from torchmedieval.errors import InputError

SIGNATURE = re.compile(rb"(?:#[^\n]*+\n|\s)*+1(?:-\d+)?(?:\t[^\t\n]++){9}\r?(?:\n|\Z)")
PLUS = re.compile(rb"# ?global\.columns ?=")  # CoNLL-U Plus names its columns
COLUMNS = "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC"
TEXT = re.compile(r"^# ?text ?=(.*)", re.MULTILINE)


def running_text(text: str) -> str:
    return "\n".join(sentences(text))


def sentences(text: str) -> list[str]:
    """Each sentence as its `# text` comment gives it, or else as its tokens spell it."""
    first = text[:1000].partition("\n")[0]
    names = (first.partition("=")[2] if PLUS.match(first.encode()) else COLUMNS).split()
    found, line = [], 1
    for paragraph in re.split(r"\n[ \t\r]*\n", text):
        comments = TEXT.findall(paragraph)
        found += [comment.strip() for comment in comments] or [from_tokens(paragraph, line, names)]
        line += paragraph.count("\n") + 2
    return list(filter(None, found))


def from_tokens(paragraph: str, first_line: int, names: list[str]) -> str:
    pieces, covered = list[str](), 0
    for number, line in enumerate(paragraph.split("\n"), first_line):
        if not line.strip() or line.startswith("#"):
            continue
        cells = line.split("\t")
        if len(cells) != len(names) or "FORM" not in names:
            raise InputError(f"line {number}: {len(cells)} columns, not {len(names)} with a FORM")
        token = dict(zip(names, cells, strict=True))
        # "del" is the token 3-4, followed by its words "de" and "el". 5.1 is an elided word.
        last = token.get("ID", str(covered + 1)).rpartition("-")[2]
        if last.isdecimal() and len(last) < 10 and int(last) > covered:
            covered = int(last)
            pieces += token["FORM"], "" if "SpaceAfter=No" in token.get("MISC", "") else " "
    return "".join(pieces).strip()
