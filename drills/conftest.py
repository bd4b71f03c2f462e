from tests.conftest import project, web

__all__ = ["project", "web"]
