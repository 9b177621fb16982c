# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The frames that carry commands to the guest's init (init.c), and the client that sends them.

A frame is a command's number, a type and a length, 32 bits each, then the payload. Each INPUT,
OUTPUT, ERRORS and REPLY frame is answered by TAKEN, so a stalled reader holds up its own command
only.

A command's input is of the same kind as ours: p, a pipe; t, a terminal; r, one that leaves newlines
alone; or s, a socket. What it writes to that socket comes back as REPLY. A descriptor that arrives
on ours, such as a TAP's, becomes a packet socket in the guest: PACKETS makes that on a connection
of its own, and DESCRIPTOR has it go with the next input.
"""

import _thread
import os
import select
import signal
import socket
import stat
import struct
import termios
import tty
from typing import Iterator, Optional, Sequence

(READY, START, INPUT, OUTPUT, ERRORS, TAKEN, SIGNAL, EXIT, STOP, REPLY, PACKETS,
 DESCRIPTOR) = range(12)
HEADER = struct.Struct("<III")
STATUS = struct.Struct("<i")
MAX_PAYLOAD = 98304
SYSTEM_PATH = "/usr/sbin:/usr/bin"


class GuestError(Exception):
    """Its text is a whole message for the user."""


def frame(command: int, kind: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(command, kind, len(payload)) + payload


def take_frames(buffer: bytearray) -> Iterator[tuple[int, int, bytes]]:
    """Removes the whole frames from BUFFER."""
    while len(buffer) >= HEADER.size:
        command, kind, length = HEADER.unpack_from(buffer)
        if length > MAX_PAYLOAD:
            raise ConnectionError(f"a frame of {length} bytes is too long")
        end = HEADER.size + length
        if len(buffer) < end:
            return
        payload = bytes(buffer[HEADER.size:end])
        del buffer[:end]
        yield command, kind, payload


def _tell(guest: socket.socket, kind: int, payload: bytes = b"") -> None:
    try:
        guest.sendall(frame(0, kind, payload))
    except ConnectionError:
        pass  # Reading finds the status, or that there is none.


def folder(host: str) -> str:
    return os.path.join(os.environ["IBLAB_DIR"], "hosts", host)


def connect(host: str) -> socket.socket:
    guest = socket.socket(socket.AF_UNIX)
    try:
        # A socket's path holds only 107 bytes.
        place = os.open(folder(host), os.O_PATH)
        guest.connect(f"/proc/self/fd/{place}/guest")
        os.close(place)
    except OSError:
        raise GuestError(f"no Linux host {host} is running: start one with "
                         f"'iblab linux up {host}'") from None
    return guest


def _start(guest: socket.socket, kind: bytes, host: str, argv: Sequence[str],
           variables: dict[str, str]) -> None:
    path = ":".join(filter(None, ["/iblab", variables.get("PATH"), SYSTEM_PATH]))
    environment = [f"{name}={value}" for name, value in {**variables, "PATH": path}.items()]
    # A guest's first host is its first namespace, and need not be entered.
    host *= os.path.islink(os.path.join(folder(host), "guest"))
    words = b"".join(os.fsencode(word) + b"\0"
                     for word in (host, os.getcwd(), *environment, "", *argv))
    if len(words) >= MAX_PAYLOAD:
        raise GuestError(f"the command and its environment are longer than {MAX_PAYLOAD} bytes")
    _tell(guest, START, kind + words)


def _frames(guest: socket.socket, buffer: bytearray) -> Iterator[tuple[int, int, bytes]]:
    data = guest.recv(1 << 18)
    if not data:
        raise GuestError("the guest ended before the command did")
    buffer += data
    return take_frames(buffer)


def shell(host: str, script: str, *, inside: bool = True) -> str:
    """Runs a script that must not fail on HOST, or in its guest's first namespace."""
    output, buffer = b"", bytearray()
    with connect(host) as guest:
        _start(guest, b"p", host * inside, ["sh", "-ec", script], {})
        _tell(guest, INPUT)
        while True:
            for _, kind, payload in _frames(guest, buffer):
                if kind != EXIT:
                    output += payload
                    _tell(guest, TAKEN)
                elif STATUS.unpack(payload)[0]:
                    raise GuestError(f"{host}: {output.decode(errors='replace').strip()}")
                else:
                    return output.decode(errors="replace")


def _write(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])
        data = data[os.write(descriptor, data):]


def _carry_packets(guest: socket.socket, descriptor: int) -> None:
    sources, buffer = {guest.fileno(), descriptor}, bytearray()
    try:
        while True:
            readable = select.select(sources, [], [])[0]
            if descriptor in readable:
                _tell(guest, INPUT, os.read(descriptor, MAX_PAYLOAD))
                sources.remove(descriptor)
            for _, kind, payload in _frames(guest, buffer) if guest.fileno() in readable else []:
                if kind == EXIT:
                    return
                if kind == TAKEN:
                    sources.add(descriptor)
                    continue
                _tell(guest, TAKEN)
                try:
                    os.write(descriptor, payload)
                except OSError:
                    pass  # A TAP that is down refuses packets.
    except (OSError, GuestError):
        pass  # One of the two has gone.
    finally:
        os.close(descriptor)
        guest.close()


def _read_socket(source: socket.socket, guest: socket.socket, host: str) -> bytes:
    try:
        data, descriptors, _, _ = socket.recv_fds(source, MAX_PAYLOAD, 1)
    except ConnectionError:
        return b""
    for descriptor in descriptors:
        packets, token = connect(host), os.urandom(8)
        _tell(packets, PACKETS, token)
        packets.recv(HEADER.size, socket.MSG_WAITALL)
        _thread.start_new_thread(_carry_packets, (packets, descriptor))
        _tell(guest, DESCRIPTOR, token)
    return data


def _converse(guest: socket.socket, host: str, sources: set[int], wakeups: int,
              peer: Optional[socket.socket]) -> int:
    """Returns the status, or minus a signal. Each byte from WAKEUPS is a signal to pass on."""
    buffer = bytearray()
    while True:
        readable = select.select(sources, [], [])[0]
        if wakeups in readable:
            _tell(guest, SIGNAL, os.read(wakeups, 1))
        if 0 in readable:
            _tell(guest, INPUT, _read_socket(peer, guest, host) if peer
                  else os.read(0, MAX_PAYLOAD))
            sources.remove(0)
        for _, kind, payload in _frames(guest, buffer) if guest.fileno() in readable else []:
            if kind == EXIT:
                return int(STATUS.unpack(payload)[0])
            if kind == TAKEN:
                sources.add(0)
                continue
            _write({REPLY: 0, OUTPUT: 1, ERRORS: 2}[kind], payload)
            _tell(guest, TAKEN)


def _in_background() -> bool:
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:
        return False  # Our input is no terminal, or not the one that controls us.


def become(host: str, argv: Sequence[str]) -> int:
    """Runs ARGV on HOST with our streams, folder, environment and signals, and ends as it does."""
    guest = connect(host)
    wakeups, sink = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(sink)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM,
                   signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    sources, kind, modes, peer = {guest.fileno(), wakeups, 0}, b"p", None, None
    if _in_background():
        sources.remove(0)
    elif os.isatty(0) and os.isatty(1):
        modes = termios.tcgetattr(0)
        kind = b"t" if modes[tty.OFLAG] & termios.OPOST else b"r"
        tty.setraw(0, termios.TCSANOW)
    elif stat.S_ISSOCK(os.fstat(0).st_mode):
        kind, peer = b"s", socket.socket(fileno=os.dup(0))
    try:
        _start(guest, kind, host, argv, dict(os.environ))
        status = _converse(guest, host, sources, wakeups, peer)
    except BrokenPipeError:
        status = -signal.SIGPIPE
    finally:
        if modes:
            termios.tcsetattr(0, termios.TCSANOW, modes)
    if -status in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGPIPE):
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status if status >= 0 else 128 - status
