"""Small EPUBs, made in memory."""

import io
import zipfile
from html import escape

CONTAINER = """<?xml version="1.0"?>
<container version="1.0" xmlns="urn:oasis:names:tc:opendocument:xmlns:container">
<rootfiles><rootfile full-path="OPS/book.opf" media-type="application/oebps-package+xml"/></rootfiles></container>"""


def make_epub(
    chapters: list[tuple[str | None, str]],
    *,
    title: str = "A Book",
    author: str = "Ann Author",
    cover: bytes | None = None,
    version: int = 3,
    contents: list[tuple[str, str]] | None = None,
) -> bytes:
    """Each chapter is a title and an XHTML body, in the page `text/N.xhtml`. The table of contents lists those that
    have a title, unless `contents` gives its titles and links."""
    if contents is None:
        contents = [(name, f"text/{index}.xhtml") for index, (name, _) in enumerate(chapters) if name]
    files = {f"OPS/text/{index}.xhtml": xhtml(body) for index, (_, body) in enumerate(chapters)}
    pages = range(len(chapters))
    items = [f'<item id="p{n}" href="text/{n}.xhtml" media-type="application/xhtml+xml"/>' for n in reversed(pages)]
    spine = [f'<itemref idref="p{n}"/>' for n in pages]
    metadata = f"<dc:title>{escape(title)}</dc:title><dc:creator>{escape(author)}</dc:creator>"
    if version == 3:
        links = "".join(f'<li><a href="{link}">{escape(name)}</a></li>' for name, link in contents)
        files["OPS/nav.xhtml"] = xhtml(f'<h1>Contents</h1><nav epub:type="toc"><ol>{links}</ol></nav>')
        items.append('<item id="nav" href="nav.xhtml" media-type="application/xhtml+xml" properties="nav"/>')
        spine.insert(0, '<itemref idref="nav"/>')
    else:
        points = "".join(
            f'<navPoint><navLabel><text>{escape(name)}</text></navLabel><content src="{link}"/></navPoint>'
            for name, link in contents
        )
        files["OPS/toc.ncx"] = f'<ncx xmlns="http://www.daisy.org/z3986/2005/ncx/"><navMap>{points}</navMap></ncx>'
        items.append('<item id="ncx" href="toc.ncx" media-type="application/x-dtbncx+xml"/>')
    if cover:
        files["OPS/cover"] = cover
        kind = "png" if cover.startswith(b"\x89PNG") else "jpeg"
        properties = 'properties="cover-image"' if version == 3 else ""
        items.append(f'<item id="picture" href="cover" media-type="image/{kind}" {properties}/>')
        metadata += '<meta name="cover" content="picture"/>' if version == 2 else ""
    files["OPS/book.opf"] = (
        f'<?xml version="1.0"?><package xmlns="http://www.idpf.org/2007/opf" version="{version}.0">'
        f'<metadata xmlns:dc="http://purl.org/dc/elements/1.1/">{metadata}</metadata>'
        f"<manifest>{''.join(items)}</manifest><spine>{''.join(spine)}</spine></package>"
    )
    return make_zip({"mimetype": "application/epub+zip", "META-INF/container.xml": CONTAINER, **files})


def xhtml(body: str) -> str:
    return (
        '<?xml version="1.0" encoding="utf-8"?><!DOCTYPE html>'
        '<html xmlns="http://www.w3.org/1999/xhtml" xmlns:epub="http://www.idpf.org/2007/ops">'
        f"<head><title/></head><body>{body}</body></html>"
    )


def make_zip(files: dict[str, str | bytes], compression: int = zipfile.ZIP_DEFLATED) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_STORED if path == "mimetype" else compression)
    return buffer.getvalue()


def unzip(data: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {path: archive.read(path) for path in archive.namelist()}
