"""A crawl and a search by the installed package, in a folder outside the checkout."""

import io
import subprocess
import sys
import tempfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import metadata
from importlib.resources import files
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
TEXT = "The moon pulls the sea."
_OOXML = "http://schemas.openxmlformats.org"


def pdf():
    drawing = f"BT /F1 12 Tf 20 50 Td ({TEXT}) Tj ET"
    return f"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 100]/Contents 4 0 R
/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length {len(drawing)}>>stream\n{drawing}\nendstream endobj
trailer <</Root 1 0 R>>
%%EOF""".encode()


def docx():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
        archive.writestr(
            "_rels/.rels",
            f'<Relationships><Relationship Id="r1" Target="word/document.xml" '
            f'Type="{_OOXML}/officeDocument/2006/relationships/officeDocument"/></Relationships>',
        )
        archive.writestr(
            "word/document.xml",
            f'<w:document xmlns:w="{_OOXML}/wordprocessingml/2006/main">'
            f"<w:body><w:p><w:r><w:t>{TEXT}</w:t></w:r></w:p></w:body></w:document>",
        )
    return buffer.getvalue()


FILES = {
    "tides.html": f"<title>Tides</title>{TEXT}".encode(),
    "tides.pdf": pdf(),
    "tides.docx": docx(),
    "tides.rtf": rb"{\rtf1 %b}" % TEXT.encode(),
}


def main():
    source, installed = CHECKOUT / "scrapy_stormlike", Path(str(files("scrapy_stormlike")))
    assert installed != source, "the package is not installed from a wheel"
    for path in source.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            assert (installed / path.relative_to(source)).is_file(), f"the wheel lacks {path}"
    assert "documents" in metadata("scrapy-stormlike").get_all("Provides-Extra")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "index.html").write_text("".join(f"<a href={name}>more</a>" for name in FILES))
        for name, content in FILES.items():
            Path(folder, name).write_bytes(content)
        handler = partial(SimpleHTTPRequestHandler, directory=folder)
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            url = f"http://127.0.0.1:{server.server_port}/"
            command = [Path(sys.executable).with_name("scrapy"), "stormlike"]
            subprocess.run([*command, "crawl", url], cwd=folder, check=True)
        found = subprocess.check_output([*command, "search", "moon"], cwd=folder, text=True)
    print(found)
    for name in FILES:
        assert url + name in found, f"{name} was not read"


if __name__ == "__main__":
    main()
