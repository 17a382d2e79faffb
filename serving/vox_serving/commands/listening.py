"""The socket that a command listens on."""

import socket

from vox_tts import LoadError


def listen(host: str, port: int, stall_timeout: float) -> socket.socket:
    """Accepted connections inherit the options set here."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise LoadError(f"Can't listen on {host} port {port}: {error}. Change --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else first audio can wait 40 ms
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux: also close the socket of a reader that was given up on
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(2000 * stall_timeout))
    return listener


def url_of(listener: socket.socket) -> str:
    """As seen from this machine."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
