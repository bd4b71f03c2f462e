"""Stock Scrapy, the add-on, and the add-on killed at random give the same items each night."""

import pytest

from tests.differential.nights import KINDS, browser_settings, compare
from tests.support.chromium import chromium  # noqa: F401

pytestmark = pytest.mark.timeout(900)


def test_spiders_and_pipelines(tmp_path, web):
    compare(tmp_path, web, KINDS, kills=[0, 2])


@pytest.mark.browser
@pytest.mark.long
def test_scrapy_playwright(tmp_path, web, chromium):  # noqa: F811
    compare(tmp_path, web, ["playwright"], kills=[0, 1], **browser_settings(chromium))
