# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""How long after the subnet is ready again unicast and broadcast flow both ways: on a quiet port,
and on one whose tables are full and whose SA is far behind."""

import itertools
import time
from typing import Callable, Iterator, Sequence

from harness import pressure
from harness.faults import FAULTS, FLAVOURS, Flavour, Scene, move
from harness.lab import FORGED_LIDS
from harness.wait import wait_for

TARGET = 2.0
OURS = "10.0.0.1"
MAX_PEERS = 4096
SA_DELAY_MS = 10
ALL_FAULTS: dict[str, Callable[[Scene], None]] = {
    **FAULTS, "peer-lid-change": lambda scene: move(scene, "h2")}


def heard(scene: Scene) -> int:
    counts = scene.a.xstats()
    return counts["rx_answered"] + counts["rx_drop_unknown_sender"]


def press(scene: Scene, numbers: Iterator[int]) -> None:
    """A scan, a boot storm and one node's flood, which leave the SA thousands of requests."""
    pressure.scan(scene.a, itertools.islice(numbers, 2200))
    with scene.lab.forger() as forger:
        storm = [pressure.request_from(FORGED_LIDS[number % 40000], OURS)
                 for number in itertools.islice(numbers, 2000)]
        flood = [pressure.request_from(pressure.FLOODER, OURS, number % 65536)
                 for number in itertools.islice(numbers, 5000)]
        before = heard(scene)
        pressure.inject(forger, scene.a, storm + flood)
        wait_for(lambda: heard(scene) - before >= len(storm + flood), "the flood to arrive")


def timed(wait: Callable[[], object]) -> float:
    start = time.monotonic()
    wait()
    return time.monotonic() - start


def measure(flavour: Flavour, pressed: bool) -> dict[str, float]:
    seconds = {}
    numbers = itertools.count()
    with Scene(flavour, {"hosts": 3}, pkey="0x8001", quiet=True) as scene:
        scene.a.close()
        scene.a = scene.bed.port("h1", pkey="0x8001", ip=OURS, max_peers=MAX_PEERS,
                                 rx_descriptors=1024, pool=scene.bed.pool("h1", 8191))
        scene.start_traffic()
        scene.wait_recovered()
        if pressed:
            scene.a.call("promiscuous_enable")
            pressure.announce_hosts(scene.a, range(4200))
            scene.lab.set("subnet", sa_delay_ms=SA_DELAY_MS)
        for fault, provoke in ALL_FAULTS.items():
            if pressed:
                press(scene, numbers)
            provoke(scene)
            seconds[fault] = timed(scene.wait_recovered)
            # The flood is forged with the first Q_Key, which a second change brings back.
            if fault == "new-broadcast-group":
                provoke(scene)
                scene.wait_recovered()
        newcomer = scene.port("h3")
        if pressed:
            press(scene, numbers)
        seconds["new-host"] = timed(
            lambda: wait_for(lambda: pressure.answers(newcomer, OURS), "an answer"))
    return seconds


def show(title: str, flavours: Sequence[Flavour], pressed: bool) -> None:
    columns = [measure(flavour, pressed) for flavour in flavours]
    for part in "datapath", "mode", "control":
        print(f"{title:20}" + "".join(f"{getattr(flavour, part):>10}" for flavour in flavours))
        title = ""
    for fault in columns[0]:
        times = [column[fault] for column in columns]
        print(f"{fault:20}" + "".join(f"{each:10.2f}" for each in times)
              + "  MISSED" * (max(times) > TARGET))


def main() -> None:
    print(f"Seconds, of which about 0.1 are the check itself; the target is {TARGET:.0f}")
    # The lab has rdma_cm only on an emulated processor, whose times would mean nothing.
    flavours = [flavour for flavour in FLAVOURS if flavour.control == "umad"]
    show("Quiet", flavours, False)
    show("Under pressure", flavours, True)


if __name__ == "__main__":
    main()
