import shutil

import pytest

from tests.released.make import DATA, INDEX_URL, STATUS_URL
from tests.released.shop import Shop


@pytest.fixture
def shop(web, project, monkeypatch):
    """A project that holds what the release stored."""
    shutil.copytree(DATA, project.folder, dirs_exist_ok=True)
    monkeypatch.chdir(project.folder)
    return Shop(web, project, STATUS_URL, INDEX_URL)
