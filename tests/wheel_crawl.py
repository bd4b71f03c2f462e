"""A crawl and a search by the installed package, in a folder outside the checkout."""

import subprocess
import sys
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def main():
    source, installed = CHECKOUT / "scrapy_stormlike", Path(str(files("scrapy_stormlike")))
    assert installed != source, "the package is not installed from a wheel"
    for path in source.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            assert (installed / path.relative_to(source)).is_file(), f"the wheel lacks {path}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "index.html").write_text('<a href="tides.html">more</a>')
        Path(folder, "tides.html").write_text("<title>Tides</title>The moon pulls the sea.")
        handler = partial(SimpleHTTPRequestHandler, directory=folder)
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            url = f"http://127.0.0.1:{server.server_port}/"
            command = [Path(sys.executable).with_name("scrapy"), "stormlike"]
            subprocess.run([*command, "crawl", url], cwd=folder, check=True)
        found = subprocess.check_output([*command, "search", "moon"], cwd=folder, text=True)
    print(found)
    assert url + "tides.html" in found


if __name__ == "__main__":
    main()
