# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What a send costs the adapter and the processor, by where its packet lies."""

import tempfile
from pathlib import Path

from harness import callgrind, packets
from harness.agent import Agent, Pool
from harness.bed import Bed, Site
from harness.port import Port
from harness.wait import wait_for

BURST, BURSTS = 32, 64
DATAPATHS = ("direct", "verbs")
# The frame's length, the number of pools, and whether the buffers are in unregistered memory.
CASES = {"inline": (64, 1, False), "cache-hit": (1024, 1, False), "16-pools": (1024, 16, False),
         "miss": (1024, 1, True)}


def send_bursts(bed: Bed, port: Port, frame: bytes, pools: list[Pool], area: bool, label: str,
                bursts: int) -> None:
    for _ in range(bursts):
        expected = bed.lab.counters("h1")["tx_packets"] + BURST
        sent = port.result("counted_send", frame=frame, area=area, label=label,
                           pools=",".join(pool.name for pool in pools))
        assert sent == BURST, f"{sent} were taken: {port.xstats().nonzero()}"
        wait_for(lambda: bed.lab.counters("h1")["tx_packets"] >= expected, "the burst to leave")


def run(bed: Bed, agent: Agent) -> dict[str, tuple[float, float]]:
    """Returns the DMA reads and the doorbells per packet of each case."""
    pools = [agent.pool(2047, cache=256) for _ in range(16)]
    agent.call("area_create", kind="anonymous", size=1 << 20)
    peer = bed.port("h2")
    found = {}
    for datapath in DATAPATHS:
        port = bed.port(agent, datapath=datapath)
        for case, (size, count, area) in CASES.items():
            frame = port.frame(peer, packets.udp("10.0.0.1", "10.0.0.2", size=size - port.l2_len))

            def warm() -> bool:
                before = port.xstats()
                send_bursts(bed, port, frame, pools[:count], area, "warm-up", 4)
                change = port.xstats() - before
                return not change["tx_held"] and (area or not change["tx_region_misses"])
            wait_for(warm, "the path and the regions")
            before = bed.lab.counters("h1")
            send_bursts(bed, port, frame, pools[:count], area, f"{datapath}-{case}", BURSTS)
            change = bed.lab.counters("h1") - before
            found[f"{datapath}-{case}"] = (change["payload_reads"] / (BURST * BURSTS),
                                           change["doorbells"] / (BURST * BURSTS))
        port.close()
    agent.call("area_destroy")
    return found


def main() -> None:
    with Site() as site, tempfile.TemporaryDirectory() as folder:
        profile = Path(folder) / "callgrind.out"
        with Bed(site, quiet=True) as bed:
            run(bed, bed.new_agent("h1", callgrind.prefix(["counted_send_burst"], profile)))
        instructions = callgrind.read(profile).parts
        # Counting each doorbell does not work under valgrind.
        site.lab.set("h1", exact_doorbells=1)
        with Bed(site, quiet=True) as bed:
            adapter = run(bed, bed.agent("h1"))

    print(f"Per packet, in bursts of {BURST}; the instructions include freeing the mbuf")
    print(f"{'':8}{'':11}{'frame':>6}{'DMA reads':>11}{'doorbells':>11}{'instructions':>14}")
    for datapath in DATAPATHS:
        for case, (size, _, _) in CASES.items():
            reads, doorbells = adapter[label := f"{datapath}-{case}"]
            print(f"{datapath:8}{case:11}{size:6}{reads:11.2f}{doorbells:11.3f}"
                  f"{instructions[label] / (BURST * BURSTS):14.0f}")


if __name__ == "__main__":
    main()
