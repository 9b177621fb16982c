# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What a port costs while nothing flows and its lcores sleep on their interrupts."""

import sys
import time
from contextlib import ExitStack

from harness.bed import Bed, Site
from harness.idle import Usage, sleeping_port, uninterruptible
from harness.port import Port

SECONDS = 30
BACK_OFF_SECONDS = 40
QUERIES = 10_000
MOST_PERCENT, MOST_WAKEUPS = 0.1, 1.0


def prepare(bed: Bed, case: str) -> Port:
    if case == "SM away":
        bed.lab.sm("stop")
    port = sleeping_port(bed, wait=case != "SM away")
    if case == "link down":
        bed.lab.link("h1", False)
        port.wait_link(False)
    return port


def commands_for_queries(bed: Bed, port: Port) -> int:
    before = bed.lab.counters("h1")
    for _ in range(QUERIES):
        port.link_up()
        port.stats()
    port.xstats()
    return (bed.lab.counters("h1") - before)["verbs_commands"]


def main() -> int:
    with ExitStack() as stack:
        beds = {case: stack.enter_context(Bed(stack.enter_context(Site(hosts=2)), quiet=True))
                for case in ("link up", "link down", "SM away")}
        ports = {case: prepare(bed, case) for case, bed in beds.items()}
        time.sleep(BACK_OFF_SECONDS)

        before = {case: Usage.of(port.agent) for case, port in ports.items()}
        stuck = dict.fromkeys(ports, 0)
        samples, start = 0, time.monotonic()
        while time.monotonic() < start + SECONDS:
            for case, port in ports.items():
                stuck[case] += uninterruptible(port.agent)
            samples += 1
            time.sleep(0.002)
        used = {case: Usage.of(port.agent) - before[case] for case, port in ports.items()}

        print(f"Every thread of the process but the lab's, over {SECONDS} s")
        print(f"             % of a core  wake-ups/s  uninterruptible, of {samples} samples")
        missed = False
        for case, usage in used.items():
            percent, rate = usage.nanoseconds / SECONDS / 1e7, usage.wakeups / SECONDS
            bad = percent >= MOST_PERCENT or rate >= MOST_WAKEUPS or stuck[case] > 0
            missed |= bad
            print(f"  {case:10} {percent:11.4f} {rate:11.2f}  {stuck[case]}{'  MISSED' * bad}")
        print(f"  {'limit':10} {MOST_PERCENT:11.4f} {MOST_WAKEUPS:11.2f}  0")
        commands = commands_for_queries(beds["link up"], ports["link up"])
        print(f"Verbs commands for {QUERIES} link and stats queries: {commands}"
              + "  MISSED" * (commands > 0))
    return missed or commands > 0


if __name__ == "__main__":
    sys.exit(main())
