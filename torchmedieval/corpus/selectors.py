"""From a downloaded file to the text of one work, through the package's own readers."""

import re
from collections.abc import Callable
from pathlib import Path

from torchmedieval.corpus.abbreviation import mark_expansions
from torchmedieval.corpus.manifest import Part
from torchmedieval.errors import InputError
from torchmedieval.formats import Columns, conllu, hsms, read_records, tei
from torchmedieval.formats.text import decode

# OSTA opens each work, and each return to it, with a remark that gives its number.
WORK_MARKER = re.compile(r"(?=\{RMK: ?HSMS-\d+-\d+)")
LATIN_SPAN = re.compile(r"\{LAT\.[^{}]*\}")

# How a paragraph of the work starts. Editors indent their notes, or open them with a bracket.
PARAGRAPHS = {
    "all": r" *[^\s\[]",
    "unindented": r"[^\s\[]",
    "indented": r" +[^\s\[]",
    "indented by two": r"  [^\s\[]",
    "numbered stanzas": r" *\[\d+\] ",
}
# Project Gutenberg's notes, note calls, captions and signs for italics, bold and superscripts.
GUTENBERG_MARKS = re.compile(
    r"\[(?:Nota|Marginal|Footnote|Side|Ill?ustr)[^\]]*\]|\[\w{1,4}\]|[_=^]"
)

TEI_PARATEXT = ("front", "back", "head", "speaker", "stage", "castList")


def read_part(part: Part, path: Path) -> str:
    try:
        text = READERS[part.reader](part, path)
    except InputError as error:
        raise InputError(f"{part.file.repository}: {part.file.path}: {error}") from error
    return re.sub(part.drop, "", text, flags=re.MULTILINE) if part.drop else text


def within(ranges: str, units: list[str]) -> str:
    """The units that ranges such as "0-40 75-90" name (from 0, end excluded), or all of them."""
    spans = [slice(*map(int, span.split("-"))) for span in ranges.split()] or [slice(None)]
    return "\n\n".join("\n".join(units[span]) for span in spans)


def read_lines(part: Part, path: Path) -> str:
    return within(part.ranges, decode(path.read_bytes()).split("\n"))


def read_gutenberg(part: Part, path: Path) -> str:
    start = re.compile(PARAGRAPHS[part.select])
    paragraphs = re.split(r"\n(?:[ \t]*\n)+", read_lines(part, path))
    kept = (each for each in paragraphs if start.match(each) and not each.isupper())  # no headings
    return GUTENBERG_MARKS.sub("", "\n\n".join(kept))


def markup_of_work(part: Part, path: Path) -> str:
    markup = read_lines(part, path)
    if not part.select:
        return markup
    opening = re.compile(rf"\{{RMK: ?{part.select}\b")
    return "\n".join(filter(opening.match, WORK_MARKER.split(markup)))


def read_hsms(part: Part, path: Path) -> str:
    """The text with its expansions still marked: see abbreviation.py."""
    return hsms.clean(mark_expansions(markup_of_work(part, path)), drop_foreign=True)


def read_hsms_latin(part: Part, path: Path) -> str:
    return hsms.clean(mark_expansions("\n".join(LATIN_SPAN.findall(markup_of_work(part, path)))))


def read_tei(part: Part, path: Path) -> str:
    """Selecting "expan" leaves the expansions out, which keeps the abbreviations."""
    return tei.extract(path.read_bytes(), leave_out=(*TEI_PARATEXT, *part.select.split()))


def read_conllu(part: Part, path: Path) -> str:
    return within(part.ranges, conllu.sentences(decode(path.read_bytes())))


def read_document(part: Part, path: Path) -> str:
    return "\n".join(texts_in(path, Columns()))


def read_table(part: Part, path: Path) -> str:
    return within(part.ranges, texts_in(path, Columns(text=part.select)))


def texts_in(path: Path, columns: Columns) -> list[str]:
    batches = read_records([str(path)], columns)
    return [text for batch in batches for text in batch["text"].to_pylist()]


READERS: dict[str, Callable[[Part, Path], str]] = {
    "lines": read_lines,
    "gutenberg": read_gutenberg,
    "hsms": read_hsms,
    "hsms-latin": read_hsms_latin,
    "tei": read_tei,
    "conllu": read_conllu,
    "document": read_document,
    "table": read_table,
}
