# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The gateway's instructions for each packet and feature, and its time to learn routes."""

import re
import sys
import tempfile
import time
from pathlib import Path

from harness import callgrind
from harness.netns import Namespace
from harness.paths import BUILD
from harness.router import Router
from harness.wait import wait_for

TARGET = 120
ROUTES = 100_000
DIRECTIONS = {"ib": "IPoIB to Ethernet", "ether": "Ethernet to IPoIB"}
COLUMNS = [(version, side) for side in DIRECTIONS for version in (4, 6)]


class Run:
    """One run of the benchmark's program, with or without the kernel mirrored."""

    def __init__(self, *words: str) -> None:
        with Namespace() as namespace, tempfile.TemporaryDirectory() as folder:
            counts = Path(folder) / "callgrind.out"
            output = namespace.run(*callgrind.prefix(["counted_*"], counts),
                                   BUILD / "bench-gateway", *words, timeout=1200).stdout
            self.parts = callgrind.read(counts).parts
        self.cases = {name: tuple(map(int, numbers)) for name, *numbers in
                      re.findall(r"^case (\S+) in=(\d+) out=(\d+) payload=(\d+)", output, re.M)}

    def row(self, pattern: str, suffix: str = "") -> list[float]:
        """Instructions a packet, for each of COLUMNS."""
        names = (f"{pattern}-{version}-{side}{suffix}" for version, side in COLUMNS)
        return [(self.parts[name] - self.parts["hosts-6-ib-drivers"]) / self.cases[name][0]
                for name in names]


def cpu_seconds(router: Router) -> float:
    threads = Path(f"/proc/{router.process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def learn_routes(version: int) -> tuple[float, float]:
    """The seconds by which the router lags behind ip, and those of CPU that it has used."""
    lines = [f"route add {64 + (n >> 16)}.{n >> 8 & 255}.{n & 255}.0/24 via 10.0.0.2"
             if version == 4
             else f"route add 2400:{n >> 16:x}:{n & 65535:x}::/48 via fe80::2 dev gw0"
             for n in range(0, 3 * ROUTES, 3)]
    with Namespace() as namespace, Router(namespace.prefix, ["--vdev=net_tap0"],
                                          ["--kernel", "--interrupts"], memory=768) as router:
        namespace.configure("gw0", "10.0.0.1/24")
        wait_for(lambda: "none" not in router.ask("/l3fwd/route,10.0.0.2").values(), "the subnet")
        goal, before = router.ask("/l3fwd/routes")["total"] + ROUTES, cpu_seconds(router)
        namespace.ip(*lines)
        added = time.monotonic()
        wait_for(lambda: bool(router.ask("/l3fwd/routes")["total"] >= goal), "the routes", 300)
        return time.monotonic() - added, cpu_seconds(router) - before


def heading(title: str) -> None:
    print(f"\n{'':40}" + "".join(f"{name:>20}" for name in DIRECTIONS.values()))
    print(f"{title:40}" + "".join(f"{f'IPv{version}':>10}" for version, _ in COLUMNS))


def show(title: str, values: list[float], target: int = 0, form: str = "10.0f") -> bool:
    """Returns whether the row meets its target."""
    met = not target or round(max(values)) <= target
    verdict = f"   the target is {target}{'' if met else ': MISSED'}" if target else ""
    print(f"{title:40}" + "".join(format(value, form) for value in values) + verdict)
    return met


def more(values: list[float], base: list[float]) -> list[float]:
    return [value - plain for value, plain in zip(values, base)]


def main() -> int:
    alone, mirrored = Run(), Run("kernel")
    print("Instructions beyond the drivers' own, in bursts of 32 between ring ports.")
    print("Small packets go in turn to 4,096 destinations.")

    heading("For each small packet")
    met = [show(f"{title}{mode}", run.row(pattern), TARGET)
           for run, mode in ((alone, ""), (mirrored, ", with --kernel"))
           for pattern, title in (("hosts", "On the link"), ("subnets", "Behind a next hop"))]
    show("The first to a host on the link", alone.row("hosts", "-first"))
    show("The first behind a next hop", alone.row("subnets", "-first"))

    heading("What each packet costs more with")
    plain = alone.row("hosts")
    met += [show("A VLAN", more(mirrored.row("vlan"), mirrored.row("hosts")), 30),
            show("A multipath route", more(mirrored.row("multipath"), mirrored.row("subnets")), 30),
            show("1,000 access rules", more(alone.row("hosts", "-access"), plain), 200),
            show("The same, for the first of a flow",
                 more(alone.row("hosts", "-access-first"), alone.row("hosts", "-first"))),
            show("Reverse-path filtering", more(alone.row("hosts", "-rp"), plain))]

    heading("For each byte of one TCP stream")
    for suffix in "", "-gro":
        received, sent, payload = alone.cases[f"bulk-4-ib{suffix}"]
        show(f"With GRO, {received / sent:.0f} segments a packet" if suffix else "Without GRO",
             [value / payload for value in alone.row("bulk", suffix)], form="10.3f")

    print()
    for version in 4, 6:
        lag, cpu = learn_routes(version)
        print(f"{ROUTES:,} IPv{version} routes take the router {cpu:.1f} s of CPU. It has them "
              f"{lag:.1f} s after ip has added the last.")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
