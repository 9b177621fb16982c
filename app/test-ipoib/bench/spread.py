# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The instructions per packet that each way of spreading over four Rx queues adds."""

import sys

from harness.bed import Bed, Site
from harness.counted import DESCRIPTORS, FLOWS, PEERS, Meter

QUEUES = 4
TARGETS = {"flow": 70, "peer": 5}
DATAPATHS = ("direct", "verbs")


def main() -> int:
    with Site(hosts=1) as site, Bed(site, quiet=True) as bed, Meter(bed) as meter:
        pool = meter.agent.pool(16383, cache=256)
        for datapath in DATAPATHS:
            for mode in (None, *TARGETS):
                port = bed.port(meter.agent, datapath=datapath, rx_spread=mode, pool=pool,
                                rx_queues=QUEUES if mode else 1, rx_descriptors=DESCRIPTORS)
                meter.measure(f"{datapath}-{mode}", port, 50)

    print(f"Instructions per packet in the Rx burst: 64-byte frames, {FLOWS} UDP flows from "
          f"{PEERS} peers")
    missed = False
    for datapath in DATAPATHS:
        base = meter.per_packet[f"{datapath}-None"]
        print(f"{datapath:7} one queue                 {base:6.1f}")
        for mode, target in TARGETS.items():
            cost = meter.per_packet[f"{datapath}-{mode}"]
            missed |= cost - base > target
            print(f"{datapath:7} {QUEUES} queues, rx_spread={mode}  {cost:6.1f}  "
                  f"{cost - base:+6.1f}  (at most +{target})" + "  MISSED" * (cost - base > target))
    return missed


if __name__ == "__main__":
    sys.exit(main())
