import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import Project
from tests.support.web import Web

pytest_plugins = ["tests.support.servers"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def web():
    web = Web()
    yield web
    web.close()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    yield project
    project.close()


def pytest_itemcollected(item):
    # A module that imports `Project` builds its own, in a fixture that its tests share.
    has_project = "project" in item.fixturenames or hasattr(item.module, "Project")
    if has_project or item.path.parent.name in {"e2e", "differential"}:
        item.add_marker("crawls")
