from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchmedieval.errors import InputError
from torchmedieval.formats.tei import extract


def document(body, prolog=""):
    header = "<teiHeader><title>Edición moderna</title></teiHeader>"
    return f'{prolog}<TEI xmlns="http://www.tei-c.org/ns/1.0">{header}<text>{body}</text></TEI>'


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("<l>uno\n   dos</l><l>tres<note>nota <p>larga</p></note></l>", "uno dos\ntres"),
        ("a<choice>\n <abbr>q</abbr>\n <expan>q<ex>ue</ex></expan>\n</choice>l", "aquel"),
        ("<choice><sic>rye</sic><corr>rey</corr></choice> <abbr>dn</abbr>", "rey dn"),
        ("<choice><reg>hijo</reg><orig>fijo</orig></choice>", "fijo"),
        (
            "<app><rdg>b</rdg><lem>a</lem></app> <app><note>n</note><rdg>c</rdg><rdg>d</rdg></app>",
            "a c",
        ),
        ("c<subst> <del>o</del> <add>a</add> </subst>sa <del>no</del>", "casa"),
        (
            'ca-\n <pb/><fw>3</fw>\n <lb break="no"/>beça<lb/>otra pa-<lb/>labra',
            "cabeça\notra palabra",
        ),
        ("<w>el</w><w>rey</w><pc>,</pc> <hi>E</hi>ra<!-- no -->", "el rey, Era"),
        ("<choice><expan> </expan><abbr>dho</abbr></choice> rey", "dho rey"),
        ("la <app><lem/><rdg>otra</rdg></app> casa", "la casa"),
        ("la <restore><del>vieja</del></restore> <del>otra</del> casa", "la vieja casa"),
        ("pue¬\n<lb/>bla ve⸗<lb/>zino al\xad\n<lb/>calde fue\xadro", "puebla vezino alcalde fuero"),
        ("mo-<pb/>lino huer-\n<pb/><fw>2</fw>\n<lb/>ta vi¬<cb/>ña", "molino huerta viña"),
        ('Castilla-<lb/>León mo<pb break="no"/>\n<lb/>lino', "Castilla-\nLeón molino"),
        ("<app><rdg>b</rdg><rdgGrp><rdg>c</rdg><lem>a</lem></rdgGrp></app>", "a"),
        ("<app><rdgGrp><lem>b</lem></rdgGrp><lem>a</lem></app>", "a"),
        ('a <app from="#x" to="#y"><lem>a</lem><rdg>b</rdg></app>', "a"),
        ("villa<index><term>Urbanismo</term></index> nueva", "villa nueva"),
        ('<p>a <delSpan spanTo="#z"/>b</p><p><hi>c<anchor xml:id="z"/></hi> d</p>', "a\nd"),
        ("villa<gap><desc>roto</desc></gap>nueva<space/>es", "villa nueva es"),
        ('vi<gap unit="chars" quantity="1"/>la', "vila"),
        ("a&#241;o &amp; pla&ccedil;a", "año & plaça"),
    ],
)
def test_the_edited_text(body, text):
    assert extract(document(body).encode()) == text


def test_prefixes_old_tei_and_a_transcription_alone():
    assert extract(b'<t:TEI xmlns:t="x"><t:text>a<t:note>b</t:note></t:text></t:TEI>') == "a"
    assert extract(b"<TEI.2><sourceDoc>b</sourceDoc><text>a</text></TEI.2>") == "a"
    assert extract(b"<TEI><sourceDoc><line>b</line></sourceDoc></TEI>") == "b"


def test_more_can_be_left_out():
    assert extract(document("<front>a</front><p>b</p>").encode(), leave_out=["front"]) == "b"


@pytest.mark.parametrize(
    ("declared", "saved"),
    [("UTF-16", "utf-16"), ("UTF-8", "cp1252"), ("ISO-8859-1", "utf-8"), ("cp850", "cp850")],
)
def test_encodings(write, read, declared, saved):
    content = document("señor", f'<?xml version="1.0" encoding="{declared}"?>')
    assert read(write("edition", content.encode(saved)))[0]["text"] == "señor"


@pytest.mark.parametrize("declaration", ['"secreto"', 'SYSTEM "other.txt"'])
def test_entities_are_neither_expanded_nor_fetched(write, read, declaration):
    write("other.txt", "secreto")
    prolog = f"<!DOCTYPE TEI [<!ENTITY e {declaration}>]>\n"
    with pytest.raises(InputError, match=r"a\.xml: line 2: the entity .* is not expanded"):
        read(write("a.xml", document("&e;", prolog)))
    assert read(write("a.xml", document("a<note>&e;</note>", prolog)))[0]["text"] == "a"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<rss><item/></rss>", "root 'rss'"),
        (document('<p>a</p><xi:include href="part.xml"/>'), "'part.xml' is included"),
        (document('a<delSpan spanTo="#lost"/>b'), "'lost', which never comes"),
        (document("&pr;ovar", '<!DOCTYPE TEI SYSTEM "own.dtd">'), "entity 'pr'"),
        (document("\n<p>"), "line 2: not well-formed"),
        (document("<hi>" * 300 + "</hi>" * 300), "nested over 256"),
    ],
)
@pytest.mark.parametrize("name", ["a.xml", "a.txt"])
def test_refusals(write, read, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(write(name, content))


@pytest.mark.parametrize("method", ["location-referenced", "double-end-point"])
def test_an_apparatus_beside_the_text_is_left_out(method):
    header = f'<teiHeader><variantEncoding method="{method}"/><xi:include href="h"/></teiHeader>'
    body = "<l>la casa <app><lem>casa</lem><rdg>cosa</rdg></app></l>"
    assert extract(f"<TEI>{header}<text>{body}</text></TEI>".encode()) == "la casa"


def test_a_declared_letter_comes_before_the_standard_name():
    prolog = '<!DOCTYPE TEI [<!ENTITY pr "pro"><!ENTITY et "&#x204A;">]>'
    assert extract(document("&pr;var &et; &ntilde;", prolog).encode()) == "provar ⁊ ñ"


def test_a_corpus_gives_a_record_for_each_text(write, read):
    texts = '<TEI xml:id="carta"><text>uno</text></TEI><TEI><text/></TEI>' + document("tres")
    rows = read(write("a.xml", f"<teiCorpus><teiHeader>no</teiHeader>{texts}</teiCorpus>"))
    assert [tuple(row.values()) for row in rows] == [
        ("a.xml[carta]", "uno"),
        ("a.xml[2]", ""),
        ("a.xml[3]", "tres"),
    ]


def test_where_pages_start(write, read):
    body = (
        '<pb n="1r"/><p>año de gra-<pb n="1v"/>cia<note><pb n="x"/></note></p><pb/><pb n="2v"/>fin'
    )
    (row,) = read(write("a.xml", document(body)), page_starts=True)
    assert row["text"] == "año de gracia\nfin"
    assert [(page["name"], row["text"][page["start"] :][:3]) for page in row["pages"]] == [
        ("1r", "año"),
        ("1v", "cia"),
        ("2v", "fin"),
    ]


WRAPPERS = [
    "<hi>{}</hi>",
    "{}<note>x</note>",
    "<choice> <abbr>x</abbr> <expan>{}</expan> </choice>",
    "<app><lem>{}</lem><rdg>x</rdg></app>",
    "<subst><del>x</del><add>{}</add></subst>",
]


@given(st.lists(st.tuples(st.text("añ&<", min_size=1), st.lists(st.sampled_from(WRAPPERS)))))
def test_words_come_back_from_any_nesting(words):
    marked = []
    for word, wrappers in words:
        markup = '\n<lb break="no"/>'.join(map(escape, word))
        for wrapper in wrappers:
            markup = wrapper.format(markup)
        marked.append(markup)
    assert extract(document(" ".join(marked)).encode()).split() == [word for word, _ in words]
