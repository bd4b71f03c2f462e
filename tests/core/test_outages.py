import asyncio

import pytest

from scrapy_stormlike.core.outages import Outage, wait_out
from scrapy_stormlike.core.sink import patiently
from scrapy_stormlike.errors import StorageError, Unavailable


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []

    async def sleep(seconds):
        taken.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    return taken


def failing(*errors):
    left = list(errors)

    async def work():
        if left:
            raise left.pop(0)
        return "done"

    return work


def test_an_outage_is_waited_out_and_told_once(pauses, caplog):
    work = failing(*[Unavailable("down")] * 7)
    assert asyncio.run(wait_out(work, lambda: False, Outage("It"))) == "done"
    assert pauses == [0.1, 0.2, 0.4, 0.8, 1.6, 2, 2]
    began, ended = caplog.messages
    assert began == "It is unavailable, so the crawl waits: down"
    assert ended.startswith("It is back after")


def test_a_call_that_never_failed_does_not_end_an_outage():
    outage = Outage("It")
    outage.note(Unavailable("read-only"))
    asyncio.run(wait_out(failing(), lambda: False, outage))
    assert outage.since is not None


def test_a_sink_is_called_again_after_any_error_but_a_storage_error(pauses, caplog):
    work = failing(Unavailable("down"), OSError("busy"), StorageError("full"))
    with pytest.raises(StorageError, match="full"):
        asyncio.run(patiently(work, lambda: False))
    assert len(pauses) == 2
    assert "OSError: busy" in caplog.text and "down" not in caplog.text


def test_giving_up_passes_the_cause_on(pauses):
    with pytest.raises(Unavailable, match="work failed: busy"):
        asyncio.run(patiently(failing(OSError("busy")), lambda: True))
    assert not pauses
