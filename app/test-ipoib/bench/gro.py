# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The GRO library beside librte_gro, and its checksum beside rte_raw_cksum."""

import re
import subprocess
from dataclasses import dataclass
from typing import Sequence

from harness import callgrind
from harness.paths import BUILD

PROGRAM = [str(BUILD / "app/test-ipoib/bench/ipoib-gro-bench"),
           "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "-m", "256"]
MEASURED = ["rte_ipoib_gro_push", "rte_ipoib_gro_burst", "rte_ipoib_gro_flush",
            "rte_gro_reassemble", "rte_gro_timeout_flush"]
PORTABLE = ["--force-max-simd-bitwidth=128"]
# Flows, and rounds to take the median of.
CASES = [(1, 4000), (8, 4000), (32, 2000), (1024, 100), (10000, 20)]
# librte_gro's search is linear: at 10,000 flows a round is 10 billion instructions.
MAX_LIBRTE_GRO_FLOWS = 1024


@dataclass(frozen=True)
class Cost:
    """Per input packet."""

    instructions: float
    cycles: float

    def __str__(self) -> str:
        return f"{self.instructions:,.0f} / {self.cycles:,.0f}"


def measure(mode: str, rounds: int, args: Sequence[str], toggle: Sequence[str],
            eal: Sequence[str] = ()) -> dict[str, Cost]:
    counts = callgrind.profile([*PROGRAM, *eal, "--", mode, "2", *args], toggle).parts
    timed = subprocess.run([*PROGRAM, *eal, "--", mode, str(rounds), *args], check=True,
                           capture_output=True, text=True, timeout=600).stdout
    return {name: Cost(counts[name] / int(packets), float(cycles))
            for name, packets, cycles in re.findall(r"^result (\S+) (\S+) (\S+)", timed, re.M)}


def row(*cells: object) -> None:
    print(f"{cells[0]!s:<22}" + "".join(f"{cell!s:>16}" for cell in cells[1:]), flush=True)


def merging() -> None:
    columns = []
    for flows, rounds in CASES:
        names = ["ether", "ether6", "native", "native6", "ud", "ud_local", "verify",
                 "messages", "acks", "udp"]
        if flows <= 8:
            names.append("burst")
        if flows <= MAX_LIBRTE_GRO_FLOWS:
            names.append("librte_gro")
        costs = measure("gro", rounds, [str(flows), *names], MEASURED)
        portable = measure("gro", rounds, [str(flows), "native", "ud", "verify"], MEASURED,
                           PORTABLE)
        costs.update({f"portable_{name}": cost for name, cost in portable.items()})
        columns.append(costs)

    row("flows", *(f"{flows:,}" for flows, _ in CASES))
    for name, title in [("librte_gro", "librte_gro, IPv4"), ("ether", "Ethernet, IPv4"),
                        ("ether6", "Ethernet, IPv6"), ("native", "native, IPv4"),
                        ("native6", "native, IPv6"), ("ud", "UD buffers, GRH"),
                        ("ud_local", "UD buffers, no GRH"),
                        ("burst", "native, one call"), ("portable_native", "native, no AVX2"),
                        ("portable_ud", "UD, GRH, no AVX2"),
                        ("verify", "native, verifying"),
                        ("portable_verify", "verifying, no AVX2"),
                        ("messages", "native, messages"), ("acks", "native, pure ACKs"),
                        ("udp", "native, UDP passing")]:
        row(title, *(costs.get(name, "-") for costs in columns))
    for name, title in [("ether", "speed-up, Ethernet"), ("native", "speed-up, native")]:
        row(title, *(f"{costs['librte_gro'].cycles / costs[name].cycles:.1f}"
                     if "librte_gro" in costs else "-" for costs in columns))


def checksum() -> None:
    toggle = ["dpdk_raw_cksum", "rte_ipoib_cksum"]
    row("sum of 2,024 bytes", "rte_raw_cksum", "rte_ipoib_cksum", "speed-up")
    for title, portable in [("default", False), ("no AVX2", True)]:
        costs = measure("cksum", 4000, [], toggle, PORTABLE if portable else [])
        theirs, ours = costs["rte_raw_cksum"], costs["rte_ipoib_cksum"]
        row(title, theirs, ours, f"{theirs.cycles / ours.cycles:.1f}")


if __name__ == "__main__":
    print("Instructions / TSC cycles per packet; speed-ups are in cycles.")
    merging()
    print()
    checksum()
