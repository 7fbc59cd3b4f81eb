"""TEI XML: the edited text, without header, notes or apparatus.

Expat reports the elements one by one. A tree would take twenty times the file's size.
"""

import html.entities
import re
import unicodedata
from collections.abc import Collection
from xml.parsers import expat

from torchmedieval.errors import InputError
from torchmedieval.formats.columns import quoted
from torchmedieval.formats.documents import JOIN, Document, document, page_mark
from torchmedieval.formats.text import from_utf8, in_utf8

SIGNATURE = rb"\s*<(?:\?xml|!DOCTYPE|(?:tei:)?TEI|teiCorpus)"
ANY_TAG = re.compile(rb"\s*(?:<!--.*?-->\s*)?<([A-Za-z][\w:.-]*+)(?:>|\s+[\w:]+=)", re.DOTALL)
MAX_DEPTH = 256
ROOTS = ("TEI", "TEI.2", "teiCorpus", "teiCorpus.2")
NAMES_BY_ROLE = {
    "left out": """teiHeader facsimile standOff note noteGrp listApp listWit listBibl witDetail wit
        surplus am fw figDesc desc metamark interp interpGrp span spanGrp binaryObject index
        certainty precision respons listPerson listPlace listOrg listEvent fs rt""",
    "line": """text div div1 div2 div3 div4 p ab l lg head sp speaker stage item row trailer closer
        opener castItem titlePart byline dateline salute signed u line addrLine""",
    "phrase": "cell label s space caesura",
    "choice": "choice app rdgGrp subst",
    "document": "TEI TEI.2",
    "include": "include xi:include xinclude:include",
}
OWN_ROLES = "lb pb cb gb gap w del delSpan restore sourceDoc variantEncoding"
ROLES = {name: role for role, names in NAMES_BY_ROLE.items() for name in names.split()}
ROLES |= {name: name for name in OWN_ROLES.split()}
# Of the alternatives in a <choice> or an <app>, the first of these; else the first given.
PREFERRED = ("lem", "grouped lem", "expan", "ex", "corr", "orig")
RANKS = {name: rank for rank, name in enumerate(PREFERRED)}
UNRANKED, EXPANSIONS = len(RANKS), (RANKS["expan"], RANKS["ex"])
NEW_LINE = "\x03"  # the file's own line ends are only white space

Option = tuple[int, int, int]  # an alternative's rank, and its first and last pieces


def is_xml(head: bytes) -> bool:
    has_more = b"xmlns" in head or head.count(b"</") > 20 or head.rstrip().endswith(b">")
    return has_more and bool(ANY_TAG.match(head))


def extract(data: bytes, *, leave_out: Collection[str] = ()) -> str:
    """The text of a TEI document. `leave_out` names more elements to skip, such as "front"."""
    texts = read(b"".join(in_utf8([data], "the file")), leave_out)
    return "\n".join(text.text for text in texts)


def read(data: bytes, leave_out: Collection[str] = ()) -> list[Document]:
    """Each text of a file in UTF-8: one, or all those of a `teiCorpus`."""
    reader = Reader(ROLES | dict.fromkeys(leave_out, "left out"))
    try:
        reader.parser.Parse(data.lstrip(), True)
    except InputError as error:
        raise InputError(f"line {reader.parser.CurrentLineNumber}: {error}") from error
    except expat.ExpatError as error:
        from_utf8(data)  # a stray byte is the better explanation
        cause = expat.ErrorString(error.code)
        raise InputError(f"line {error.lineno}: not well-formed XML ({cause})") from error
    finally:
        del reader.parser  # the two refer to each other
    if reader.deleted_to:
        raise InputError(f"a delSpan runs to {quoted(reader.deleted_to)}, which never comes")
    reader.finish_text("")
    texts = reader.texts or [Document("")]
    return texts if reader.is_corpus or texts[1:] else [texts[0]._replace(id="")]


class Reader:
    """Gathers all text, and takes back what turns out to be unwanted as each element ends."""

    def __init__(self, roles: dict[str, str]) -> None:
        self.roles, self.ranks = roles, dict(RANKS)
        self.texts: list[Document] = []
        self.pieces: list[str] = []
        self.pages: list[str] = []
        self.transcription: list[str] = []  # <sourceDoc>, which stands in for a missing <text>
        # Each open element's role, its first piece and, of a choice, its alternatives so far.
        self.open: list[tuple[str | None, int, list[Option] | None]] = [(None, 0, None)]
        self.ids: list[str] = []  # of the open <TEI> elements
        self.word_end = -1
        self.deleted_to, self.deleted_from = "", 0  # of an open <delSpan>
        self.is_corpus = self.apparatus_is_beside = self.has_external_dtd = False
        self.entities: dict[str, str | None] = {}
        # UTF-8, whatever the declaration says. Interning the names costs more than it saves.
        self.parser = parser = expat.ParserCreate("utf-8", intern=None)
        parser.buffer_text = True
        parser.CharacterDataHandler = self.pieces.append
        parser.StartElementHandler = self.start_root
        parser.EndElementHandler = self.end
        parser.UseForeignDTD(True)  # so that an undeclared &nbsp; is skipped, not an error
        parser.DefaultHandler = lambda _: None  # setting it stops entities from being expanded
        parser.StartDoctypeDeclHandler = self.doctype
        parser.EntityDeclHandler = self.declare
        parser.SkippedEntityHandler = self.entity
        parser.ExternalEntityRefHandler = self.external_entity

    def start_root(self, tag: str, attributes: dict[str, str]) -> None:
        prefix, _, name = tag.rpartition(":")
        if name not in ROOTS:
            raise InputError(f"XML with the root {quoted(name)}; TEI, ALTO and PAGE are read")
        self.is_corpus = name.startswith("teiCorpus")
        if prefix:
            self.roles |= {f"{prefix}:{name}": role for name, role in self.roles.items()}
            self.ranks |= {f"{prefix}:{name}": rank for name, rank in RANKS.items()}
        self.parser.StartElementHandler = self.start
        self.start(tag, attributes)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        role, pieces = self.roles.get(tag), self.pieces
        first = len(pieces)
        options: list[Option] | None = None
        if len(self.open) > MAX_DEPTH:
            raise InputError(f"elements are nested over {MAX_DEPTH} deep")
        if role is None:
            pass
        elif role == "line":
            pieces.append(NEW_LINE)
        elif role == "lb":
            pieces.append(JOIN if attributes.get("break") == "no" else NEW_LINE)
        elif role == "choice":
            if tag.endswith("app") and (self.apparatus_is_beside or "from" in attributes):
                role = "left out"  # the text that it varies stands outside it
            else:
                options = []
        elif role != "left out":
            role = self.start_rare(role, attributes)
        self.open.append((role, first, options))

    def start_rare(self, role: str, attributes: dict[str, str]) -> str | None:
        pieces = self.pieces
        if role == "phrase" or (role == "w" and self.word_end == len(pieces)):
            pieces.append(" ")
        elif role in ("pb", "cb", "gb"):
            name = attributes.get("n", str(len(self.pages) + 1)) if role == "pb" else None
            pieces.append(JOIN * (attributes.get("break") == "no") + page_mark(self.pages, name))
        elif role == "gap":  # a few lost letters may be inside a word
            pieces.append("" if attributes.get("unit", "").startswith(("char", "letter")) else " ")
        elif role == "del":
            return None if self.is_inside("restore") else "left out"
        elif (
            role == "delSpan" and not self.deleted_to and not self.is_inside("restore", "left out")
        ):
            self.deleted_to = attributes.get("spanTo", attributes.get("to", "")).lstrip("#")
            self.deleted_from = len(pieces)
            if self.deleted_to:
                self.parser.StartElementHandler = self.start_deleted
        elif role == "variantEncoding":
            method = attributes.get("method")
            self.apparatus_is_beside = method in ("location-referenced", "double-end-point")
        elif role == "document":
            self.finish_text("")
            self.ids.append(attributes.get("xml:id") or attributes.get("n", ""))
        elif role == "include" and not self.is_inside("left out"):
            address = quoted(attributes.get("href", ""))
            raise InputError(f"{address} is included, and not read; run xmllint --xinclude on it")
        return role

    def start_deleted(self, tag: str, attributes: dict[str, str]) -> None:
        if self.deleted_to in (attributes.get("xml:id"), attributes.get("id")):
            deleted = self.pieces[self.deleted_from :]  # emptied, as open elements count on them
            self.pieces[self.deleted_from :] = [p if p == NEW_LINE else "" for p in deleted]
            self.deleted_to = ""
            self.parser.StartElementHandler = self.start
        self.start(tag, attributes)

    def is_inside(self, *roles: str) -> bool:
        return any(role in roles for role, _, _ in self.open)

    def end(self, tag: str) -> None:
        role, first, options = self.open.pop()
        pieces = self.pieces
        if role is None:
            pass
        elif role == "line":
            pieces.append(NEW_LINE)
        elif options is not None:
            tag = self.choose(tag, first, options)
        elif role == "left out":
            del pieces[first:]
            return
        elif role == "phrase":
            pieces.append(" ")
        elif role == "w":
            self.word_end = len(pieces)
        elif role == "sourceDoc":
            self.transcription += pieces[first:]
            del pieces[first:]
        elif role == "document":
            self.finish_text(self.ids.pop(), even_if_empty=not self.ids and self.is_corpus)
        if (siblings := self.open[-1][2]) is not None:
            rank = self.ranks.get(tag, UNRANKED)
            if rank in EXPANSIONS and not "".join(pieces[first:]).strip():
                rank = UNRANKED + 1  # not yet filled in; an empty <lem> or <corr> omits a word
            siblings.append((rank, first, len(pieces)))

    def choose(self, tag: str, first: int, options: list[Option]) -> str:
        """Keep one alternative. The name returned ranks this choice within one around it."""
        pieces = self.pieces
        if tag.endswith("subst"):  # its deletions are gone, and all its additions stand
            pieces[first:] = [piece for _, start, end in options for piece in pieces[start:end]]
            return tag
        rank, start, end = min(options) if options else (UNRANKED, 0, 0)
        pieces[first:] = pieces[start:end]
        return "grouped lem" if rank <= RANKS["grouped lem"] and tag.endswith("rdgGrp") else tag

    def finish_text(self, name: str, even_if_empty: bool = False) -> None:
        text = Document("")
        for pieces in filter(None, (self.pieces, self.transcription)):
            marked = "".join(pieces).replace("\n", " ").replace("\t", " ").replace(NEW_LINE, "\n")
            pieces.clear()
            if (text := document(marked, self.pages)).text:
                break
        if text.text or even_if_empty:
            self.texts.append(text._replace(id=name or str(len(self.texts) + 1)))
        self.transcription.clear()
        self.pages.clear()

    def doctype(self, name: str, address: str | None, *_: object) -> None:
        self.has_external_dtd = bool(address)

    def declare(self, name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if is_parameter:
            self.has_external_dtd |= value is None
        else:
            self.entities.setdefault(name, value)

    def entity(self, name: str, is_parameter: bool = False) -> None:
        """An entity is read if it stands for a letter or a few, as &ccedil; does."""
        text = self.entities.get(name, html.entities.html5.get(name + ";"))
        if text and self.has_external_dtd and name not in self.entities:
            # An edition's own &pr; or &sum; is an abbreviation, and not HTML's sign of that name.
            text = None if unicodedata.category(text[0]) == "Sm" else text
        if text is not None and len(text) <= len(name) + 2 and not {"<", "&"} & set(text):
            self.pieces.append(text)
        elif not is_parameter and not self.is_inside("left out"):
            raise InputError(f"the entity {quoted(name)} is not expanded; write its text out")

    def external_entity(
        self, context: str | None, base: object, address: str | None, _: object
    ) -> int:
        self.entity(address or "")
        return 1
