from tests.conftest import project, web
from tests.support.servers import server

__all__ = ["project", "server", "web"]
