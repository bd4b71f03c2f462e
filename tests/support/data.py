"""Other projects' test files, which are read from beside the checkout where they exist."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("STORMLIKE_TEST_DATA") or ROOT.parent / "shared" / "data")


def data_folder(name):
    if not (DATA / name).is_dir():
        pytest.skip(f"the public test data {name!r} is absent")
    return DATA / name


def expectations(name, file="expected.jsonl"):
    return [json.loads(line) for line in (data_folder(name) / file).read_bytes().splitlines()]
