# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What a small request costs the control plane, with a full table of 4,800 peers and of 48,000."""

import socket
import tempfile
from pathlib import Path
from typing import Callable

from harness import eal, packets, pressure
from harness.agent import Agent
from harness.bed import Bed, Site
from harness.lab import FORGED_LIDS, forged_gid
from harness.wait import wait_for

SIZES = 4800, 48000
COUNT = 500


def thread_ns(agent: Agent, name: str) -> int:
    """The processor time of the living threads with that name."""
    return sum(int(Path(f"/proc/{agent.pid}/task/{number}/schedstat").read_text().split()[0])
               for number, each in agent.threads().items() if each.startswith(name))


def measure(bed: Bed, size: int) -> dict[str, float]:
    runtime = Path(tempfile.mkdtemp(dir=bed.lab.dir))
    agent = bed.new_agent("h1", eal=eal.options(), env={"RUNTIME_DIRECTORY": str(runtime)})
    port = bed.port(agent, l2="native", max_peers=size, rx_descriptors=1024)
    port.sink()
    costs = {}

    def cost(title: str, thread: str, request: Callable[[int], object]) -> None:
        before = thread_ns(agent, thread)
        for number in range(COUNT):
            request(number)
        costs[title] = (thread_ns(agent, thread) - before) / COUNT / 1000

    with bed.lab.forger() as forger:
        def arp(number: int, tag: int = 0) -> None:
            pressure.inject(forger, port,
                            [pressure.request_from(FORGED_LIDS[number], "10.0.0.1", tag)])

        def first_packet(number: int) -> None:
            port.send_to(packets.link_address(0x48, forged_gid(FORGED_LIDS[size - 1 - number])),
                         packets.udp("10.0.0.1", "10.0.0.2"))
            forger.receive()

        pressure.inject(forger, port, [pressure.request_from(lid, "10.0.0.1")
                                       for lid in FORGED_LIDS[:size]])
        wait_for(lambda: port.xstats()["peers"] == size, "a full table")
        cost("ARP of a known peer", "dpdk-ipoib-ctrl", arp)
        cost("A path query", "dpdk-ipoib-ctrl", first_packet)
        cost("A new peer, with eviction", "dpdk-ipoib-ctrl", lambda number: arp(number, 1))
    cost("A join", "dpdk-ipoib-ctrl", lambda n: port.join(f"239.0.{n >> 8}.{n & 0xff}"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.connect(str(next(runtime.rglob("dpdk_telemetry.v2"))))
        client.recv(16384)

        def page(number: int) -> None:
            client.send(f"/ipoib/peers,{port.id},{size - 16 - number}".encode())
            assert b'"mac"' in client.recv(16384)
        cost("A late page of telemetry", "telemetry", page)
    return costs


def main() -> None:
    columns = []
    for size in SIZES:
        with Site(hosts=1) as site, Bed(site, quiet=True) as bed:
            columns.append(measure(bed, size))
    print("Microseconds of processor time, with waking the thread and the lab's system calls")
    print(f"{'Peers':28}" + "".join(f"{size:10,}" for size in SIZES))
    for title in columns[0]:
        print(f"{title:28}" + "".join(f"{column[title]:10.0f}" for column in columns))


if __name__ == "__main__":
    main()
