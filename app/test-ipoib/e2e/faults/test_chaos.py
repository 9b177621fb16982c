# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite faults: a seeded mix of faults, floods, stops, starts and reconfiguration."""

import os
import random
import time

import pytest

from harness import packets
from harness.faults import FAULTS, FLAVOURS, Scene
from harness.lab import FORGED_LIDS, Packet
from harness.port import RxOffload


def reconfigure(scene, rng, port):
    port.stop()
    port.setup(rng.choice([1, 2, 5]), rng.choice([1, 3]), pool=port.pool,
               rx_descriptors=rng.choice([64, 200, 256]), tx_descriptors=rng.choice([64, 512]),
               rx_offloads=rng.choice([0, RxOffload.TCP_LRO, RxOffload.UDP_CKSUM]))
    port.start(wait=False)


def replace(scene, rng, port):
    port.close()
    host = "h1" if port is scene.a else "h2"
    fresh = scene.bed.plug(host, pkey="0x8001", max_peers=256, copybreak=rng.choice([0, 256]),
                           rx_spread=rng.choice(["flow", "peer"]), inline=rng.choice([0, 134, 400]))
    setattr(scene, "a" if port is scene.a else "b", fresh.setup(pool=port.pool).start(wait=False))


def restart(scene, rng, port):
    port.stop()
    port.start(wait=False)


def flood(scene, rng):
    lid, qpn = scene.lab.lid("h1"), packets.qpn_of(scene.a.address)
    arp = packets.arp(1, scene.b.address, "10.0.0.2", "10.0.0.1")
    samples = [arp[:8] + rng.randbytes(20) + arp[28:], packets.udp("10.9.9.9", "10.0.0.1"),
               packets.udp("10.9.9.9", "10.0.0.1", size=4092), rng.randbytes(rng.randrange(1, 99))]
    with scene.lab.forger() as forger:
        forger.send_all(Packet(lid, qpn, packets.ipoib(rng.choice(samples)),
                               rng.choice(FORGED_LIDS[:100]), pkey=0x8001) for _ in range(300))


def trouble_the_managers(scene, rng):
    scene.lab.set("subnet", sa_loss=rng.choice([0, 0, 20]), sa_busy=rng.choice([0, 0, 20]),
                  sa_delay_ms=rng.choice([0, 0, 50]), cm_loss=rng.choice([0, 0, 10]))


def churn_groups(scene, rng):
    for number in rng.sample(range(20), 5):
        group = f"239.0.0.{number}"
        scene.a.send_to("224.0.0.22", packets.report("10.0.0.1", group, rng.random() < 0.5))
        scene.b.send_to(group, packets.udp("10.0.0.2", group))


def step(scene, rng):
    kind = rng.random()
    if kind < 0.45:
        name = rng.choice([each for each in FAULTS if each != "sm-failover"])
        FAULTS[name](scene)
    elif kind < 0.7:
        action = rng.choice([reconfigure, replace, restart])
        name = action.__name__
        scene.stop_traffic()
        action(scene, rng, rng.choice([scene.a, scene.b]))
        scene.start_traffic(rng.choice([64, 200, 2044]))
    else:
        action = rng.choice([flood, trouble_the_managers, churn_groups])
        name = action.__name__
        action(scene, rng)
    return name


@pytest.mark.timeout(2400)
@pytest.mark.parametrize("seconds", [60, pytest.param(1200, marks=pytest.mark.full)])
def test_chaos(seconds):
    """Each flavour has its share of the time. IPOIB_SEED picks another run."""
    seed = int(os.environ.get("IPOIB_SEED", 1))
    # Those with rdma_cm boot two kernels, which takes a share of the short run.
    flavours = [each for each in FLAVOURS if each.control == "umad" or seconds > 60]
    for flavour in flavours:
        rng = random.Random(f"{seed} {flavour}")
        deadline = time.monotonic() + seconds / len(flavours)
        with Scene(flavour, pkey="0x8001", quiet=True) as scene:
            scene.start_traffic()
            while time.monotonic() < deadline:
                # Some faults fall on the recovery from the one before.
                print(flavour, [step(scene, rng) for _ in range(rng.choice([1, 1, 3]))])
                scene.wait_recovered()
