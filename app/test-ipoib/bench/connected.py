# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Connected mode: the instructions of a 64-byte frame, and the memory of an idle connection."""

import itertools
import re
import sys
import tempfile
from pathlib import Path

from harness import callgrind, cost, packets
from harness.agent import Agent
from harness.bed import Bed, Site
from harness.port import Port
from harness.wait import wait_for

DATAPATHS = ("direct", "verbs")
MTUS = (2044, 65520)
PACKET = packets.udp("10.0.0.1", "10.0.0.2", size=50)
BURST = 32
WARM_UP, ROUNDS = 4, 16
QUEUES, PEERS = 16, 16
LEAST_GAIN, MOST_KB = 1.8, 64


def exchange(bed: Bed, port: Port, peer: Port, label: str) -> None:
    """One burst each way. Both are complete before the next."""
    frame = port.frame(peer, PACKET)
    sent = port.result("cost_send", pool=port.pool.name, count=BURST,
                       frames=cost.frame_start(frame))
    port.agent.call("cost_dump", label=f"{label}-tx")
    peer.receive(sent)
    expected = bed.lab.counters("h1")["rx_packets"] + BURST
    peer.send_to(port, *[PACKET] * BURST)
    wait_for(lambda: bed.lab.counters("h1")["rx_packets"] >= expected, "the burst")
    assert sent == port.result("cost_receive", count=BURST) == BURST, port.xstats().nonzero()
    port.agent.call("cost_dump", label=f"{label}-rx")


def instructions(site: Site) -> dict[str, float]:
    """Per packet, by datapath, MTU and direction."""
    with tempfile.TemporaryDirectory() as folder:
        out_file = Path(folder) / "callgrind.out"
        with Bed(site, {"mode": "connected", "connection_depth": 64}, quiet=True) as bed:
            agent = bed.new_agent("h1", callgrind.prefix(["measured_?x_burst*"], out_file))
            peer = bed.port("h2", mtu=65520, pool=bed.pool("h2", 8191))
            pool = agent.pool(8191, cache=512)
            for datapath, mtu in itertools.product(DATAPATHS, MTUS):
                port = bed.port(agent, datapath=datapath, mtu=mtu, pool=pool)
                for sender, receiver in (port, peer), (peer, port):
                    sender.send_to(receiver, PACKET)
                    receiver.receive()
                for number in range(WARM_UP + ROUNDS):
                    exchange(bed, port, peer, f"{datapath}-{mtu}" if number >= WARM_UP else "warm")
                assert port.xstats()["connections_out"] == port.xstats()["connections_in"] == 1
                port.close()
        parts = callgrind.read(out_file).parts
    return {label: count / (ROUNDS * BURST) for label, count in parts.items()}


def allocated_kb(agent: Agent) -> int:
    status = Path(f"/proc/{agent.pid}/status").read_text()
    return int(re.findall(r"VmData:\s+(\d+)", status)[0])


def memory(site: Site, datapath: str) -> list[float]:
    """KB for an outgoing and an incoming connection, in new processes whose heaps have no slack."""
    with Bed(site, {"mode": "connected", "datapath": datapath}, quiet=True) as bed:
        agents = bed.new_agent("h1"), bed.new_agent("h2")
        port = bed.port(agents[0], tx_queues=QUEUES, tx_descriptors=64)
        pool = agents[1].pool(4095)
        peers = [bed.port(agents[1], pool=pool, rx_descriptors=64) for _ in range(PEERS)]

        def connect(queues: range) -> list[int]:
            for peer in peers:
                for queue in queues:
                    port.send_to(peer, PACKET, queue=queue)
                peer.receive(len(queues))
            return [allocated_kb(agent) for agent in agents]

        before, after = connect(range(1)), connect(range(1, QUEUES))
        assert port.xstats()["connections_out"] == QUEUES * PEERS
    return [(end - start) / ((QUEUES - 1) * PEERS) for start, end in zip(before, after)]


def row(*cells: object) -> None:
    print(f"{cells[0]!s:<34}" + "".join(f"{cell!s:>10}" for cell in cells[1:]), flush=True)


def main() -> int:
    with Site(hosts=2) as site:
        cost = instructions(site)
        sizes = {datapath: memory(site, datapath) for datapath in DATAPATHS}
    row("Instructions per 64-byte frame", *DATAPATHS, "gain")
    slow = False
    for mtu in MTUS:
        for title, ways in ("Rx", ["rx"]), ("Tx", ["tx"]), ("Rx and Tx", ["rx", "tx"]):
            direct, verbs = (sum(cost[f"{path}-{mtu}-{way}"] for way in ways) for path in DATAPATHS)
            row(f"MTU {mtu:,}: {title}", f"{direct:.1f}", f"{verbs:.1f}", f"{verbs / direct:.2f}")
            slow |= verbs / direct < LEAST_GAIN
    print(f"  (a gain of at least {LEAST_GAIN})" + "  MISSED" * slow)
    row("KB per idle connection", *DATAPATHS)
    for side, title in enumerate(("Outgoing", "Incoming")):
        row(title, *(f"{sizes[path][side]:.1f}" for path in DATAPATHS))
    large = any(size >= MOST_KB for both in sizes.values() for size in both)
    print(f"  (under {MOST_KB})" + "  MISSED" * large)
    return slow or large


if __name__ == "__main__":
    sys.exit(main())
