"""Word, OpenDocument, HTML, EPUB, PDF, ALTO and PAGE."""

import io
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pypdfium2
import pytest

from torchmedieval.errors import InputError
from torchmedieval.formats.pdf import PDFIUM
from torchmedieval.formats.pdf import read as read_pdf


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def docx(body):
    return zipped(
        {
            "_rels/.rels": '<R><r Type="x/officeDocument" Target="/word/main.xml"/></R>',
            "word/main.xml": f'<document xmlns="w"><body>{body}</body></document>',
            "word/footnotes.xml": "<footnotes><p><r><t>nota</t></r></p></footnotes>",
        }
    )


def test_docx(write, read):
    body = """<p><r><t>El se</t></r> <ins><r><t>ñor</t><tab/><t>vino</t></r></ins>
        <del><r><delText>no</delText></r></del><r><footnoteReference/><instrText>PAGE</instrText></r>
        <r><rPr><vanish/></rPr><t>oculto</t></r></p><tbl><tr><tc><p><r><t>fin</t></r></p></tc></tr></tbl>"""
    assert read(write("a", docx(body)))[0]["text"] == "El señor vino\nfin"


def test_odt(write, read):
    content = """<d><styles>no</styles><body><text><tracked-changes><p>no</p></tracked-changes>
        <h>Uno</h><p>El<s/>se<span>ñor</span><note><p>nota</p></note> vino</p></text></body></d>"""
    data = zipped({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})
    assert read(write("a", data))[0]["text"] == "Uno\nEl señor vino"


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (
            "<nav>no</nav><p>El <b>se</b>&ntilde;or\nvino<p>fin<script>no</script>",
            "El señor vino\nfin",
        ),
        ('a<a role="doc-noteref">1</a><aside epub:type="footnote">no</aside> b', "a b"),
        ('a<span class="pagenum">[3]</span><div class="x footnotes"><p>no</div>b', "ab"),
        ('<div class="has-footnotes">a<!-- no --><i hidden>no</i></div>', "a"),
        ("<pre>a\nb</pre><table><tr><td>c<td>d</table></body></html>e", "a\nb\nc d\ne"),
        ("<font>" * 500 + "a", "a"),
    ],
    ids=range(6),
)
def test_html(write, read, body, text):
    assert read(write("a", f"<!DOCTYPE html><title>no</title>{body}"))[0]["text"] == text


def test_html_in_the_encoding_that_it_declares(write, read):
    page = '<html><meta charset="iso-8859-2"><p>Dzień dobry'
    assert read(write("a.htm", page.encode("iso8859-2")))[0]["text"] == "Dzień dobry"


def test_html_that_cannot_be_read_whole_is_refused(write, read):
    with pytest.raises(InputError, match="cannot be read to its end"):
        read(write("a.html", "<p>a" + "<font>" * 5000 + "b"))


def epub(more=()):
    items = "".join(f'<item id="{n}" href="c%20{n}.xhtml"/>' for n in "123")
    spine = '<itemref idref="2"/><itemref idref="3" linear="no"/><itemref idref="1"/>'
    page = '<?xml version="1.0"?><html xmlns="x"><head><title/></head><body>{}</body></html>'
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<c><rootfile full-path="b/book.opf"/></c>',
            "b/book.opf": f"<package>{items}{spine}</package>",
            **{f"b/c {n}.xhtml": page.format(f"<p>capítulo {n}</p>") for n in "123"},
            **dict(more),
        }
    )


def test_epub(write, read):
    assert read(write("a", epub()))[0]["text"] == "capítulo 2\ncapítulo 1"
    lock = {"META-INF/encryption.xml": '<e><CipherReference URI="b/c%201.xhtml"/></e>'}
    with pytest.raises(InputError, match="DRM"):
        read(write("b", epub(lock)))


def test_a_zip_bomb_and_a_document_of_pictures_are_refused(write, read):
    with pytest.raises(InputError, match=r"a\.docx: may unpack to over 16 MB"):
        read(write("a.docx", docx("<p/>" * 5_000_000)))
    with pytest.raises(InputError, match="holds no text"):
        read(write("b.docx", docx("<p><r><drawing/></r></p>")))


def pdf(*pages):
    kids = " ".join(f"{2 * n + 3} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for drawing in pages:
        contents = f"/Contents {len(objects) + 2} 0 R"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}{contents}>>")
        objects.append(f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream")
    body = "".join(f"{n} 0 obj\n{content}\nendobj\n" for n, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def typed(*lines):
    return "BT /F 12 Tf 14 TL 50 700 Td " + " ".join(f"({line}) '" for line in lines) + " ET"


PICTURE = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q "


def test_pdf(write, read):
    data = pdf(typed("el mo-", "lino de la huer-"), typed("ta vieja"), PICTURE)
    (row,) = read(write("a", data), page_starts=True)
    assert row["text"] == "el molino de la huerta vieja"
    assert row["pages"] == [{"start": 0, "name": "1"}, {"start": 20, "name": "2"}]


@pytest.mark.parametrize(
    "pages",
    [[PICTURE], [typed("About this book " * 9), PICTURE + typed("Library"), PICTURE]],
    ids=["bare", "with a cover and a stamp"],
)
def test_a_scan_is_refused(write, read, pages):
    with pytest.raises(InputError, match="no text layer"):
        read(write("a.pdf", pdf(*pages)))


def alto(*lines):
    rows = "".join(f"<TextLine>{line}</TextLine>" for line in lines)
    return f"""<?xml version="1.0"?><!-- a page --><alto xmlns="a">
        <Tags><OtherTag ID="m" LABEL="MarginTextZone:note"/></Tags><Layout><Page>
        <TopMargin><TextLine><String CONTENT="no"/></TextLine></TopMargin><PrintSpace>
        <TextBlock TAGREFS="m"><TextLine><String CONTENT="no"/></TextLine></TextBlock>
        <TextBlock>{rows}</TextBlock></PrintSpace></Page></Layout></alto>"""


def words(text):
    return "<SP/>".join(f'<String CONTENT="{word}"/>' for word in text.split())


def test_alto(write, read):
    content = alto(words("el mo") + '<HYP CONTENT="-"/>', words("lino viejo"), words("fin"))
    assert read(write("a.xml", content))[0]["text"] == "el molino viejo\nfin"


def test_page(write, read):
    def reading(text, index=0):
        return f'<TextEquiv index="{index}"><Unicode>{text}</Unicode></TextEquiv>'

    content = f"""<PcGts xmlns="p"><Page><ReadingOrder><OrderedGroup>
        <RegionRefIndexed index="10" regionRef="a"/><RegionRefIndexed index="2" regionRef="b"/>
        </OrderedGroup></ReadingOrder><TextRegion id="a">{reading("fin")}</TextRegion>
        <TextRegion id="b"><TextLine>{reading("no", 2)}{reading("el mo¬", 1)}</TextLine>
        <TextLine><Word>{reading("lino")}</Word></TextLine>{reading("no")}</TextRegion>
        <TextRegion custom="structure {{type:marginalia;}}">{reading("no")}</TextRegion>
        <TextRegion type="footnote">{reading("no")}</TextRegion></Page></PcGts>"""
    assert read(write("a.xml", content))[0]["text"] == "el molino\nfin"


def test_a_folder_of_pages_is_one_manuscript_when_asked(write, read):
    for name, text in {"old/x/10r": "lino", "old/x/9v": "el mo-", "new/y/1": "fin"}.items():
        write(f"in/{name}.xml", alto(words(text)))
    assert len(read("in")) == 3
    write("in/old/x/9v.jpg", b"\xff\xd8\xff")
    write("in/old/x/METS.xml", "<mets/>")
    write("in/old/x/9v.normalised.xml", alto(words("no")))
    rows = read("in", label="label", join_pages=True, page_starts=True, bad=(bad := []))
    assert [(row["id"], row["text"], row["label"]) for row in rows] == [
        ("in/new/y", "fin", "new"),
        ("in/old/x", "el molino", "old"),
    ]
    assert rows[1]["pages"] == [{"start": 0, "name": "9v"}, {"start": 5, "name": "10r"}]
    assert "9v.normalised.xml: a second version" in bad[0]


def test_tables_and_documents_merge_with_their_pages(write, read):
    rows = read(write("a.csv", "text\nuno\n"), write("b.xml", alto(words("dos"))), page_starts=True)
    assert [row["pages"] for row in rows] == [[], [{"start": 0, "name": "b"}]]


def test_threads_take_turns_with_pdfium(monkeypatch):
    held, real = [], pypdfium2.PdfDocument
    monkeypatch.setattr(
        pypdfium2, "PdfDocument", lambda data: held.append(PDFIUM.locked()) or real(data)
    )
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(read_pdf, [pdf(typed("omne dixo"))] * 20))
    assert ({document.text.strip() for [document] in found}, set(held)) == ({"omne dixo"}, {True})
