"""Real servers on loopback, as pytest fixtures.

    @pytest.mark.parametrize("name", params("opensearch", "solr"))
    def test_it(server, name):
        url = server(name).url()

STORMLIKE_TEST_<NAME>_URL names a server to use in place of starting one. To keep some running
between test runs: `python -m tests.support.servers NAME...`.
"""

import os
import signal
import sys
from contextlib import ExitStack

import pytest

from tests.support.daemon import MissingProgram
from tests.support.databases import MariaDB, MySQL, PostgreSQL, Redis
from tests.support.search_engines import OpenSearch, Solr, SolrCloud

SERVERS = {
    "postgresql": PostgreSQL,
    "mariadb": MariaDB,
    "mysql": MySQL,
    "redis": Redis,
    "opensearch": OpenSearch,
    "solr": Solr,
    "solrcloud": SolrCloud,
}


def marks(name):
    """Under `--dist loadgroup`, these keep the tests of one server in one process."""
    return [pytest.mark.servers, pytest.mark.xdist_group(name)]


def params(*names, long=()):
    """Parameters for the named servers, or for all of them. CI leaves those in `long` out."""
    return [
        pytest.param(name, marks=marks(name) + [pytest.mark.long] * (name in long))
        for name in names or SERVERS
    ]


def variable(name):
    return f"STORMLIKE_TEST_{name.upper()}_URL"


def open_server(name):
    """A context manager for the server that the environment names, or else a new one."""
    return SERVERS[name](os.environ.get(variable(name)))


def _skip_outage():
    pytest.skip("an external server cannot be stopped")


@pytest.fixture(scope="session")
def server():
    """`server(name)` is that server, running. It is started once, when first asked for."""
    running = {}

    def get(name):
        if name not in running:
            try:
                running[name] = stack.enter_context(open_server(name))
            except MissingProgram as error:
                required = os.environ.get("STORMLIKE_REQUIRE_SERVERS") == "1"
                (pytest.fail if required else pytest.skip)(str(error))
        if running[name].external:
            running[name].stop = running[name].start = _skip_outage
        else:
            running[name].start()  # An outage test may have failed half-way.
        return running[name]

    with ExitStack() as stack:
        yield get


def main(names):
    if not names or set(names) - set(SERVERS):
        sys.exit(f"Name some of: {' '.join(SERVERS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        for name in names:
            base = stack.enter_context(SERVERS[name]()).base
            print(f"export {variable(name)}={base}", flush=True)
        signal.pause()


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit()
    except MissingProgram as error:
        sys.exit(str(error))
