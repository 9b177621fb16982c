# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Makes a host of the lab a stock one, with the real kernel. See doc/lab_linux.rst."""

import ipaddress
from typing import Optional

from .lab import Lab


class Kernel:
    """Boots Linux on HOST. Its ib0 is up if it gets an ADDRESS (with a length).

    Unless UMAD is set, the host's programs then have no permission for the umad device.
    """

    def __init__(self, lab: Lab, host: str, address: Optional[str] = None, *,
                 umad: bool = False) -> None:
        self.lab = lab
        self.host = host
        if not lab.runs_linux(host):
            self.command("start", "--cpus=1")
        lab.set(host, umad_access=umad)
        if address is not None:
            self.command("address", "ib0", address)
            self.command("up", "ib0")

    def bring_up_partitions(self) -> None:
        """An interface on each partition of each adapter, with only its link-local address.
        None solicits routers, which tests that watch the wire would see at any moment."""
        self.lab.run(self.host, "sh", "-c", "for each in /proc/sys/net/ipv6/conf/*; do "
                     "echo 0 >$each/router_solicitations; done")
        names = [line.split()[0] for line in self.command("status").splitlines()]
        for parent in [name for name in dict.fromkeys(names) if "." not in name]:
            self.command("up", parent)
            for pkey in self.lab.port(f"{self.host}:{parent[2:]}").pkeys[1:]:
                if (child := f"{parent}.{pkey | 0x8000:04x}") not in names:
                    self.command("child", parent, pkey)
                self.command("up", child)

    def command(self, *words: object) -> str:
        """Returns once the SA has answered the joins and leaves that it causes."""
        return self.lab.iblab("kernel", self.host, *words)

    def status(self, interface: str = "ib0") -> dict[str, int]:
        """up, carrier, pkey and qpn."""
        return {key: int(value, 0) for key, value in self._lines(interface)[0].items()}

    def groups(self, interface: str = "ib0") -> dict[bytes, int]:
        """The packets received for each group of which the interface believes to be a member."""
        return {ipaddress.IPv6Address(line["mgid"]).packed: int(line["packets"])
                for line in self._lines(interface)[1:]}

    def _lines(self, interface: str) -> list[dict[str, str]]:
        lines = [line.split() for line in self.command("status").splitlines()]
        return [dict(word.split("=") for word in words) for name, *words in lines
                if name == interface]
