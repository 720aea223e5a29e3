"""Finding out why a TCP port cannot be listened on."""

import contextlib
import errno
import socket

import psutil


def listen_error(bind: str, port: int) -> OSError | None:
    """What a listener would meet there, found by being one for an instant."""
    try:
        socket.create_server((bind, port), family=socket.AF_INET6 if ":" in bind else socket.AF_INET).close()
    except OSError as error:
        return error
    return None


def is_port_taken(bind: str, port: int) -> bool:
    """Whether another program has the port, or the system keeps it for itself."""
    error = listen_error(bind, port)
    return error is not None and error.errno in (errno.EADDRINUSE, errno.EACCES)


def port_holder(port: int) -> str | None:
    """The program that listens on `port`, if this account may know."""
    with contextlib.suppress(psutil.Error):
        for each in psutil.net_connections("tcp"):
            if each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == port and each.pid:
                return f"{psutil.Process(each.pid).name()} (pid {each.pid})"
    return None
