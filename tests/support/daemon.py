"""Running a server program on loopback, as root or as an ordinary user."""

import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
START_TIMEOUT = 240


class MissingProgram(Exception):
    pass


def find_program(name, accept=lambda path: True):
    prefix = Path(os.environ.get("STORMLIKE_SERVERS") or CHECKOUT / ".servers").resolve()
    postgresql = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    for folder in [prefix / "bin", *os.get_exec_path(), "/usr/sbin", *postgresql]:
        path = shutil.which(name, path=folder)
        if path and accept(path):
            return Path(path).resolve()
    raise MissingProgram(f"{name} is not installed: run `make servers`")


def free_port(offsets=(0,)):
    """A port below the ephemeral range, so that no client takes it while the server is down."""
    while True:
        port = random.SystemRandom().randrange(12000, 30000)
        with suppress(OSError):
            for offset in offsets:
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port + offset))
            return port


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


class Server:
    """A server of our own, or the one at the URL `external`. Use it in a `with` block."""

    refuses_root = False
    port_offsets = (0,)
    stop_signal = signal.SIGTERM

    def __init__(self, external=None):
        self.external = external
        self.base = external and external.rstrip("/")
        self.folder = self.process = None
        self.namespaces = []
        self.identity = {}
        if self.refuses_root and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        if not self.external:
            self.port = free_port(self.port_offsets)
            self.base = self.address.format(port=self.port)
            self.folder = Path(tempfile.mkdtemp(prefix="stormlike-"))
            self.give(self.folder)
            try:
                self.install()
                self.start()
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *exc_info):
        if self.external:
            self.clean()
            return
        self.stop(signal.SIGKILL)
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self):
        """A store or index URL that nobody has used."""
        self.namespaces.append(f"t{uuid.uuid4().hex[:12]}")
        return self.create(self.namespaces[-1])

    def clean(self):
        """Drop what was made under every URL given out so far."""
        while self.namespaces:
            self.drop(self.namespaces.pop())

    def start(self):
        """Start with the data it had, and wait until it serves."""
        if self.process:
            return
        self.process = self.spawn(self.command())
        deadline = time.monotonic() + START_TIMEOUT
        while not self.ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self.failure("did not start")
            time.sleep(0.1)

    def stop(self, how=None):
        if not self.process:
            return
        if how != signal.SIGKILL:
            self.process.send_signal(self.stop_signal)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(60)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process = None

    def environment(self):
        return {}

    def spawn(self, command):
        with (self.folder / "output.log").open("ab") as log:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self.identity,
            )

    def run(self, *command):
        if self.spawn(command).wait():
            raise self.failure("could not be set up")

    def failure(self, what):
        output = (self.folder / "output.log").read_text(errors="replace")
        return RuntimeError(f"{type(self).__name__} {what}:\n{output[-3000:]}")

    def give(self, *paths):
        if self.identity:
            for path in paths:
                os.chown(path, self.identity["user"], self.identity["group"])

    def can_reach(self, path):
        return not subprocess.run(["test", "-r", path], cwd="/", **self.identity).returncode
