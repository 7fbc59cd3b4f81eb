"""XML and HTML as lxml's trees, and the text in them."""

from collections.abc import Callable
from typing import Any, TypeAlias

from torchmedieval.errors import InputError
from torchmedieval.formats.archives import MAX_MARKUP_BYTES

Element: TypeAlias = Any  # lxml is imported only when a file needs it
SPACES = str.maketrans("\n\r\t\f\xa0\x01\x02", " " * 7)


def parse(data: bytes, *, html: bool = False, encoding: str | None = None) -> Element:
    """The root. Nothing is fetched, and only entities that the file itself declares are read."""
    from lxml import etree

    if len(data) > MAX_MARKUP_BYTES:
        raise InputError(f"over the limit of {MAX_MARKUP_BYTES >> 20} MB for this format")
    options = {"encoding": encoding, "remove_comments": True, "remove_pis": True}
    # Old pages leave tags open, and so nest deeper than libxml2 allows by default.
    parser = etree.HTMLParser(huge_tree=True, **options) if html else etree.XMLParser(**options)
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"line {error.lineno}: not well-formed XML ({error.msg})") from error
    for fatal in parser.error_log.filter_from_fatals():  # HTML's parser stops there, in silence
        raise InputError(f"line {fatal.line}: cannot be read to its end ({fatal.message.strip()})")
    return etree.Element("html") if root is None else root


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def text_of(root: Element, edge: Callable[[Element], str | None]) -> str:
    """All the text in order. `edge` gives what stands around an element, or None to skip it."""
    from lxml import etree

    pieces, edges = list[str](), list[str]()
    walk = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        if event == "end":
            pieces += edges.pop(), (element.tail or "").translate(SPACES)
        elif (around := edge(element)) is None:
            edges.append("")
            walk.skip_subtree()
        else:
            edges.append(around)
            pieces += around, (element.text or "").translate(SPACES)
    return "".join(pieces)
