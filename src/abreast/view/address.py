"""Where the viewer can listen. Viser waits for ever on an address that it cannot have, so we look first."""

import errno
import socket

from abreast.sim import checks

_LAST_PORT = 65535
_PORTS_TRIED = 100


def free_address(host: str, port: int) -> tuple[str, int]:
    """The numeric address of `host`, and the first port from `port` on that is free there."""
    checks.count("port", port, 0, _LAST_PORT)
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ValueError(f"the viewer cannot listen on host {host!r}, which is unknown: {error}") from None
    # IPv4 first, since a machine may know a name's IPv6 address and have IPv6 switched off.
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    last = min(port + _PORTS_TRIED - 1, _LAST_PORT)
    for candidate in range(port, last + 1):
        try:
            with socket.create_server((address[0], candidate), family=family) as probe:
                return str(address[0]), probe.getsockname()[1]
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise ValueError(
                    f"the viewer cannot listen on host {host!r}: give an address of this machine ({error})"
                ) from None
    raise OSError(f"no port from {port} to {last} is free on {host}: give another")
