# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What copybreak gains when the reader stalls, and what it costs the packets it does not copy."""

import sys

from harness.agent import Agent, Pool
from harness.bed import Bed, Site
from harness.counted import DESCRIPTORS, Meter
from harness.wait import wait_for

BUDGET = 32 << 20
RING = 512
LARGE, SMALL = 128 + 4092, 128 + 256
MTU = 4092
WINDOW = 128
LEAST_GAIN, MOST_COST = 6, 3


def mbuf_size(agent: Agent, room: int) -> int:
    """With the mbuf itself and the pool's header and padding."""
    name = agent.pool(1, room).name
    return agent.pools()[name]["object_size"]


def held_until_short(bed: Bed, pools: list[Pool]) -> int:
    """The application takes 64-byte packets from the port, and never gets round to them."""
    sender, port = bed.port("h2"), bed.plug("h1")
    port.configure(mtu=MTU)
    port.setup_rx(0, *pools, descriptors=RING)
    port.setup_tx(0)
    generator, sink = sender.generate(port.start(), size=64), port.sink(hold=True)

    def is_short() -> bool:
        return port.stats()["rx_nombuf"] > 0

    sent = 0
    while not is_short():
        generator.allow(WINDOW)
        sent += WINDOW
        wait_for(lambda: sink.counts()["packets"] == sent or is_short(), "the packets")
    return sink.counts()["packets"]


def gain(site: Site) -> float:
    held = []
    for copybreak in False, True:
        with Bed(site, quiet=True) as bed:
            agent = bed.agent("h1")
            large, small = mbuf_size(agent, LARGE), mbuf_size(agent, SMALL)
            pools = [agent.pool(RING + WINDOW if copybreak else BUDGET // large, LARGE)]
            if copybreak:
                pools.append(agent.pool((BUDGET - pools[0].size * large) // small, SMALL))
            held.append(held_until_short(bed, pools))
            shape = " + ".join(f"{pool.size} x {n} B" for pool, n in zip(pools, (large, small)))
            print(f"  copybreak {'on ' if copybreak else 'off'}  {held[-1]:6}  ({shape})")
    return held[1] / held[0]


def costs(site: Site) -> float:
    with Bed(site, quiet=True) as bed, Meter(bed) as meter:
        pool = meter.agent.pool(4095, LARGE, cache=256)
        for datapath in "direct", "verbs":
            for size in 1500, 64:
                for threshold in None, 256:
                    port = bed.port(meter.agent, datapath=datapath, copybreak=threshold, pool=pool,
                                    rx_descriptors=DESCRIPTORS, mtu=MTU, rx_offloads=0)
                    meter.measure(f"{datapath}-{size}-{threshold}", port, size)
    worst = 0.0
    for datapath in "direct", "verbs":
        for size in 1500, 64:
            off, on = (meter.per_packet[f"{datapath}-{size}-{each}"] for each in (None, 256))
            change = 100 * (on / off - 1)
            print(f"  {datapath:6} {size:4} bytes  off {off:6.1f}  on {on:6.1f}  {change:+5.1f} %")
            worst = max(worst, change) if size > 256 else worst
    return worst


def main() -> int:
    with Site(hosts=2, partitions="Default=0x7fff, ipoib, mtu=5: ALL=full;") as site:
        print(f"64-byte packets held until mbufs run out, in {BUDGET >> 20} MB of pools")
        times = gain(site)
        print(f"  {times:.1f} times as many (at least {LEAST_GAIN})"
              + "  MISSED" * (times < LEAST_GAIN))
        print("Instructions per packet in the Rx burst, with copybreak=256")
        cost = costs(site)
        print(f"  above the threshold: {cost:+.1f} % (at most {MOST_COST} %)"
              + "  MISSED" * (cost > MOST_COST))
    return times < LEAST_GAIN or cost > MOST_COST


if __name__ == "__main__":
    sys.exit(main())
