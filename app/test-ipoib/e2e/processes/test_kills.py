# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite processes: a secondary process is killed, and the rest carries on."""

import errno
import random
import time
from contextlib import suppress

import pytest

from harness import packets
from harness.port import RxOffload, pump
from harness.unit import run_unit
from harness.wait import wait_for

A, B = "10.0.0.1", "10.0.0.2"


@pytest.mark.parametrize("deaths", [500, pytest.param(20000, marks=pytest.mark.full)])
def test_a_queue_survives_a_death_anywhere_in_a_burst(deaths):
    run_unit("ipoib_salvage_autotest", env={"IPOIB_SALVAGE_DEATHS": str(deaths)})


def answers(port, peer):
    """Waits until each queue of PORT has sent a packet back."""
    before = port.xstats()

    def all_have():
        peer.send_to(port, *(packets.udp(B, A, sport=n) for n in range(1000, 1016)))
        peer.poll(16, 0.2)
        change = port.xstats() - before
        return all(change[f"tx_q{q}_packets"] for q in range(port.rx_queues))
    wait_for(all_have, "every queue to answer")

    def caught_up():
        marker = random.randbytes(8)
        peer.send_to(port, packets.udp(B, A, marker))
        with suppress(TimeoutError):
            return peer.expect(lambda m: m.packet.endswith(marker), timeout=2)
    wait_for(caught_up, "the last of the answers")


@pytest.mark.parametrize("mode", ["datagram", "connected"])
@pytest.mark.parametrize("burst", ["rx", "tx"])
def test_its_successor_gets_the_queue_that_it_died_in(bed, family, mode, burst):
    port, peer = bed.port(family.primary, mode=mode), bed.port("h2", mode=mode)
    port.send_to(peer, packets.udp(A, B, size=1000))
    peer.receive()
    doomed = family.secondary(port)
    if burst == "rx":
        peer.send_to(port, packets.udp(B, A))
    doomed.call("hold_up", queue=0, **{
        "frame": port.frame(peer, packets.udp(A, B)), "pool": port.pool.name
    } if burst == "tx" else {})
    doomed.agent.kill()
    port.wait_xstat("bursts_abandoned")

    heir = family.secondary(port)
    heir.echo()
    answers(port, peer)
    pump(peer.generate(port, size=1000), peer.sink(), 2000)
    heir.agent.close()
    port.close()
    # The audit counts the missing mbufs once, and any that were freed twice again.
    assert port.agent.result("pool_audit", pool=port.pool.name) == port.pool.in_use() <= 128


def test_the_port_cannot_stop_under_its_burst_until_it_is_dead(bed, family):
    port, peer = bed.port(family.primary), bed.port("h2")
    doomed = family.secondary(port)
    doomed.call("hold_up", queue=0, frame=port.frame(peer, packets.udp(A, B)), pool=port.pool.name)
    with pytest.raises(OSError) as caught:
        port.stop()
    assert caught.value.errno == errno.EBUSY
    doomed.agent.kill()
    port.wait_xstat("bursts_abandoned")
    port.stop()
    port.start().send_to(peer, packets.udp(A, B))
    peer.receive()


@pytest.mark.parametrize("kills", [3, pytest.param(40, marks=pytest.mark.full)])
@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_other_queues_carry_on_when_it_is_killed_under_traffic(bed, family, mode, kills):
    # DPDK's default pool stops every process for good if one dies half-way through its ring.
    pool = family.primary.pool(32767, ops="lf_stack")
    port = bed.port(family.primary, rx_queues=2, tx_queues=2, pool=pool, mode=mode,
                    rx_offloads=RxOffload.TCP_LRO | RxOffload.UDP_CKSUM)
    peer = bed.port("h2", mode=mode)
    port.echo(0)
    sink, flood = peer.sink(), peer.generate(port, 1 << 40, flows=64, size=500, pace=20000)
    for _ in range(kills):
        doomed = family.secondary(port)
        doomed.echo(1, thread=True).wait(100)
        time.sleep(random.uniform(0, 0.005))
        doomed.agent.kill()
        sent = port.xstats()["tx_q0_packets"]
        port.wait_xstat("tx_q0_packets", sent + 1000)
    flood.stop()
    assert sink.stop()["corrupt"] == 0
    port.echo(1)
    answers(port, peer)
    port.agent.call("jobs_stop")
    port.close()
