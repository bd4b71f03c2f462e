"""OpenSearch, Solr and SolrCloud. STORMLIKE_TEST_HEAP sets the heap of each."""

import os
import shutil
from pathlib import Path

import urllib3

from scrapy_stormlike.stores import open_store
from tests.support.daemon import CHECKOUT, Server, find_program, free_port, link_or_copy

HEAP = os.environ.get("STORMLIKE_TEST_HEAP", "768m")
# Short-lived servers never earn back what the optimising compiler costs.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xverify:none"


class SearchEngine(Server):
    def http(self, method, path, body=None, **params):
        """The JSON answer of the server. `path` is relative to its base URL."""
        url = urllib3.util.parse_url(f"{self.base.partition('+')[2]}/{path}")
        query = "&".join(f"{name}={value}" for name, value in params.items())
        response = urllib3.request(
            method,
            url._replace(auth=None, query=query or url.query).url,
            json=body,
            headers=urllib3.make_headers(basic_auth=url.auth),
            timeout=120,
            retries=False,
        )
        if response.status >= 400:
            raise urllib3.exceptions.HTTPError(f"{response.status}: {response.data[:500]}")
        return response.json()

    def ready(self):
        try:
            return self.healthy()
        except urllib3.exceptions.HTTPError:
            return False

    def create(self, name):
        return f"{self.base}/{name}"

    def slowly_refreshed_store(self):
        """The URL of a new status store that refreshes every 30 s, as Solr's configset does."""
        open_store(url := self.url(), "", {}).close()
        return url


class OpenSearch(SearchEngine):
    address = "opensearch+http://127.0.0.1:{port}"
    refuses_root = True
    modules = ("analysis-common", "ingest-common", "lang-painless", "reindex", "transport-netty4")

    def install(self):
        # It writes inside its home, so it gets one of its own, with few modules to load.
        source, self.home = find_program("opensearch").parents[1], self.folder / "home"
        for part in ["agent", "bin", "lib", *(f"modules/{name}" for name in self.modules)]:
            if (source / part).exists():
                shutil.copytree(source / part, self.home / part, copy_function=link_or_copy)
        shutil.copytree(source / "config", self.home / "config")
        for part in ("logs", "plugins"):
            (self.home / part).mkdir()
        options = self.home / "config/jvm.options"
        lines = options.read_text().splitlines()
        options.write_text("\n".join(x for x in lines if "G1" not in x and "-Xlog" not in x))
        self.give(self.home, self.home / "logs", self.home / "config", *self.home.glob("config/*"))
        self.java_home = self.reachable_java()

    def reachable_java(self):
        home = find_program("java").parents[1]
        if self.can_reach(home / "release"):
            return home
        # conda's Java finds these libraries in the folder above its home.
        copy = self.folder / "lib/jvm"
        shutil.copytree(home, copy, copy_function=link_or_copy, ignore_dangling_symlinks=True)
        for pattern in ("libz.so*", "libstdc++.so*", "libgcc_s.so*"):
            for library in home.parent.glob(pattern):
                shutil.copy(library, copy.parent)
        return copy

    def environment(self):
        return {
            "OPENSEARCH_JAVA_HOME": str(self.java_home),
            "OPENSEARCH_JAVA_OPTS": f"-Xms{HEAP} -Xmx{HEAP} -XX:-AlwaysPreTouch {QUICK_JVM}",
            "OPENSEARCH_TMPDIR": str(self.folder),
        }

    def command(self):
        return [
            self.home / "bin/opensearch",
            "-Ediscovery.type=single-node",
            "-Enetwork.host=127.0.0.1",
            f"-Ehttp.port={self.port}",
            f"-Etransport.port={free_port()}",
            "-Ecluster.routing.allocation.disk.threshold_enabled=false",
            # With this collector, garbage alone would trip the breaker.
            "-Eindices.breaker.total.use_real_memory=false",
        ]

    def healthy(self):
        return self.http("GET", "_cluster/health")["status"] != "red"

    def slowly_refreshed_store(self):
        url = super().slowly_refreshed_store()
        self.http("PUT", f"{self.namespaces[-1]}_status/_settings", {"refresh_interval": "30s"})
        return url

    def drop(self, name):
        for index in self.http("GET", f"{name}*/_alias"):
            self.http("DELETE", index)


class Solr(SearchEngine):
    address = "solr+http://127.0.0.1:{port}/solr"
    port_offsets = (-1000, 0, 1000)  # Also its stop port and ZooKeeper.
    mode = ("--user-managed",)
    mode_before_10 = ()

    def install(self):
        self.program = find_program("solr")
        self.java_home = find_program("java").parents[1]
        if any(self.program.parents[1].glob("server/solr-webapp/*/*/lib/solr-core-9.*")):
            self.mode = self.mode_before_10
        zoo = (self.program.parents[1] / "server/solr/zoo.cfg").read_text()
        (self.folder / "zoo.cfg").write_text(f"{zoo}\nclientPortAddress=127.0.0.1\n")
        (self.folder / "configsets").mkdir()
        stock = self.program.parents[1] / "server/solr/configsets/_default"
        for configset in [stock, *Path(CHECKOUT, "scrapy_stormlike/data/solr").glob("*/")]:
            shutil.copytree(configset, self.folder / "configsets" / configset.name)

    def environment(self):
        return {
            "SOLR_JAVA_HOME": str(self.java_home),
            "SOLR_HOST_BIND": "127.0.0.1",
            "SOLR_HOST_ADVERTISE": "127.0.0.1",
            "SOLR_HOST": "127.0.0.1",
            "SOLR_JETTY_HOST": "127.0.0.1",
            "SOLR_LOGS_DIR": str(self.folder / "logs"),
            "SOLR_PID_DIR": str(self.folder),
            "SOLR_SECURITY_MANAGER_ENABLED": "false",
            "SOLR_LOGS_REQUESTLOG_ENABLED": "false",
            "SOLR_ULIMIT_CHECKS": "false",
            "SOLR_LOG_LEVEL": "WARN",
            "GC_TUNE": QUICK_JVM,
            "GC_LOG_OPTS": "",
        }

    def command(self):
        options = ["-p", str(self.port), "-m", HEAP, "--solr-home", self.folder, *self.mode]
        return [self.program, "start", "-f", "--force", *options]

    def healthy(self):
        cores = self.http("GET", "admin/cores", indexInfo="false")["status"]
        return all(core.get("isLoading") != "true" for core in cores.values())

    def drop(self, name):
        for core in self.http("GET", "admin/cores", indexInfo="false")["status"]:
            if core.startswith(name):
                self.http("GET", "admin/cores", action="UNLOAD", core=core, deleteInstanceDir="on")


class SolrCloud(Solr):
    mode = ()
    mode_before_10 = ("--cloud",)

    def create(self, name):
        return f"{self.base}/{name}?shards=2"

    def healthy(self):
        return self.http("GET", "admin/info/health", requireHealthyCores="true")["status"] == "OK"

    def drop(self, name):
        for collection in self.http("GET", "admin/collections", action="LIST")["collections"]:
            if collection.startswith(name):
                self.http("GET", "admin/collections", action="DELETE", name=collection)
