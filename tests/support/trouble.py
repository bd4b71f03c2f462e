"""Giving a project's processes the troubles of a machine."""

TROUBLES = {
    "too many open files": "EMFILE",
    "no memory": "ENOBUFS",
    "no local port": "EADDRNOTAVAIL",
    "no route": "ENETUNREACH",
    "no DNS": "",
}

_SOCKETS = """
import errno, os, socket

def connect_ex(self, address, real=socket.socket.connect_ex):
    return errno.{error} if os.path.exists("trouble") else real(self, address)

socket.socket.connect_ex = connect_ex
"""
_DNS = """
import os, socket

def failing(real):
    def look_up(name, *args, **kwargs):
        if os.path.exists("trouble") and name == "localhost":
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return real(name, *args, **kwargs)
    return look_up

socket.gethostbyname = failing(socket.gethostbyname)
socket.getaddrinfo = failing(socket.getaddrinfo)
"""


def add_trouble(project, trouble):
    """The trouble lasts while the returned file exists."""
    error = TROUBLES[trouble]
    project.write("bot/__init__.py", _SOCKETS.format(error=error) if error else _DNS)
    return project.folder / "trouble"


def limit_files(project, most):
    limit = f"import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, ({most}, {most}))"
    project.write("bot/__init__.py", limit)
