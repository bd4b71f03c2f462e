import shutil

import pytest

from scrapy_stormlike.errors import StorageError
from scrapy_stormlike.stores import open_store


def test_a_deleted_store_takes_no_more_writes_and_is_not_made_anew(tmp_path):
    with open_store(f"sqlite:///{tmp_path}/gone/status.db", "crawl", {}) as store:
        store.put_values({"a": 1})
        shutil.rmtree(tmp_path / "gone")
        for _ in range(2):
            with pytest.raises(StorageError, match=r"status\.db was deleted"):
                store.put_values({"a": 2})
    assert not (tmp_path / "gone").exists()
