# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""dpdk-l3fwd-ipoib as a process, and the network in which its demo and tests put it."""

import ctypes
import json
import os
import re
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Optional, Sequence

from . import eal
from .lab import Counters, Lab
from .linux import LinuxHost, Station
from .netns import Namespace
from .paths import BUILD
from .wait import wait_for

PROGRAM = BUILD / "dpdk-l3fwd-ipoib"
ETH_P_ALL = 3

# IPv4, then IPv6.
IB_ROUTER, IB_HOST = ("192.0.2.1", "2001:db8:1b::1"), ("192.0.2.2", "2001:db8:1b::2")
ETHER_ROUTER, ETHER_HOST = ("198.51.100.1", "2001:db8:e::1"), ("198.51.100.2", "2001:db8:e::2")


def with_length(address: str) -> str:
    return address + ("/64" if ":" in address else "/24")


def addr_options(*ports: Sequence[str]) -> list[str]:
    return [f"--addr={port},{with_length(address)}"
            for port, addresses in enumerate(ports) for address in addresses]


def listen_on(namespace: Namespace, interface: str) -> socket.socket:
    """A socket for all frames of an interface."""
    made = namespace.socket(socket.AF_PACKET, socket.SOCK_RAW)
    # Binding by name would look the interface up in the caller's own namespace.
    index = int(namespace.ip(f"link show {interface}").split(":")[0])
    address = struct.pack("HHi12x", socket.AF_PACKET, socket.htons(ETH_P_ALL), index)
    assert ctypes.CDLL(None).bind(made.fileno(), address, len(address)) == 0
    return made


class Router:
    """Runs behind PREFIX. Leaving the "with" block ends it, and it must exit with STATUS.

    Entering the block waits for the links of PORTS, which by default are one for each of VDEVS.
    """

    def __init__(self, prefix: Sequence[str], vdevs: Sequence[str], options: Sequence[object], *,
                 lcores: int = 1, memory: int = 512, program: Path = PROGRAM,
                 ports: Optional[Sequence[int]] = None) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="router-")
        self._log = Path(self._folder.name) / "log"
        self._ports = range(len(vdevs)) if ports is None else ports
        self.status = 0
        self.arguments = [*vdevs, "--", *map(str, options)]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, str(program), *eal.options(lcores, memory), "--no-shconf",
                 *self.arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT,
                env={**os.environ, "RUNTIME_DIRECTORY": self._folder.name})

    def __enter__(self) -> "Router":
        try:
            for port in self._ports:
                self.expect(f"^port {port}: link up")
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            assert self.stop() == self.status, self.output()
        finally:
            self._folder.cleanup()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def expect(self, pattern: str, after: int = 0) -> "re.Match[str]":
        """Waits for PATTERN in what it prints past the first AFTER characters."""
        def look() -> "re.Match[str] | None":
            ended = self.process.poll() is not None
            match = re.search(pattern, self.output()[after:], re.MULTILINE)
            assert match or not ended, f"the router ended without '{pattern}':\n{self.output()}"
            return match

        return wait_for(look, f"'{pattern}' from the router", 120)

    def reload(self) -> str:
        """Returns what it printed about the reload."""
        before = len(self.output())
        self.process.send_signal(signal.SIGHUP)
        self.expect("(routes|rules) (stay )?in force" if "--kernel" in self.arguments
                    else "routes (stay )?in force", before)
        return self.output()[before:]

    def ask(self, command: str) -> Any:
        """A telemetry request, such as "/l3fwd/route,192.0.2.1"."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
            link.settimeout(60)
            link.connect(f"{self._folder.name}/dpdk/rte/dpdk_telemetry.v2")
            link.recv(1 << 10)
            link.send(command.encode())
            return json.loads(link.recv(1 << 16))[command.split(",")[0]]

    def counters(self) -> Counters:
        return Counters(self.ask("/l3fwd/stats"))

    def listing(self, name: str) -> list[str]:
        """All pages of "routes", "neighbours" or "access"."""
        lines: list[str] = []
        page: dict[str, Any] = {"next": 0}
        while "next" in page:
            page = self.ask(f"/l3fwd/{name},{page['next']}")
            lines += page[name]
        return lines


def attach(station: Station, addresses: Sequence[str], routers: Sequence[str]) -> None:
    """Gives a host its addresses and default routes, and makes it forget path MTUs."""
    station.add_addresses(*map(with_length, addresses))
    station.ip(*(f"route replace default via {router} dev {station.interface}"
                 for router in routers))
    # Not by sysctl: a user namespace has none for the routes of IPv6.
    station.sh("ip -4 route flush cache; ip -6 route flush cache")


class Gateway:
    """The router on h1, between a Linux IPoIB host (port 0) and an Ethernet host (port 1).

    The Ethernet host is a namespace, whose cable is a TAP device. DEVARGS are the IPoIB port's.
    MORE_PORTS are the EAL options of ports 2 and up.
    """

    def __init__(self, lab: Lab, linux: LinuxHost, *options: str, lcores: int = 1,
                 more_ports: Sequence[str] = (), **devargs: object) -> None:
        self.linux = linux
        devargs.setdefault("l2", "native")
        self._namespace = Namespace()
        # Both ends of a net_tap start with one MAC, which would give them one link-local address.
        self._namespace.sysctl("net.ipv6.conf.default.addr_gen_mode", 1)
        self.ether = Station(self._namespace.prefix, "eth0")
        self.router = Router(
            [*self._namespace.prefix, *lab.prefix("h1")],
            [eal.vdev(0, **devargs), "--vdev=net_tap0,iface=eth0",
             *more_ports],
            [*addr_options(IB_ROUTER, ETHER_ROUTER), "--interrupts", *options], lcores=lcores)

    def __enter__(self) -> "Gateway":
        try:
            self.router.__enter__()
            self.ether.ip("link set eth0 address 02:00:00:00:0e:02",
                          "address add fe80::2/64 dev eth0 nodad")
            attach(self.ether, ETHER_HOST, ETHER_ROUTER)
            attach(self.linux, IB_HOST, IB_ROUTER)
        except BaseException:
            self.router.process.kill()
            self._namespace.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._namespace:
            self.router.__exit__()
