"""`pip install`, with each dependency held to the lowest version that pyproject.toml allows."""

import re
import subprocess
import sys
import tempfile
import tomllib
from itertools import chain
from pathlib import Path


def pins():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
        name, _, lowest = re.sub(r"\[.*\]", "", requirement).partition(">=")
        if lowest:
            yield f"{name}=={lowest}\n"
        elif name != project["name"]:
            sys.exit(f"pyproject.toml states no lowest version of {name}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "lowest.txt")
        constraints.write_text("".join(pins()))
        command = [sys.executable, "-I", "-m", "pip", "install", "-c", constraints, *sys.argv[1:]]
        sys.exit(subprocess.call(command))
