# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Rx interrupts, and a port that leaves an idle machine idle."""

import pytest

from harness import packets
from harness.bed import Site
from harness.idle import Usage, sleeping_port
from harness.wait import wait_for

PACKET = packets.udp("10.0.0.2", "10.0.0.1")
VECTORS = 3


@pytest.fixture(scope="module")
def site():
    with Site(hosts=2) as made:
        made.lab.set("h1", comp_vectors=VECTORS)
        yield made


def woken(port, timeout=30):
    return {data & 0xffff for data in
            port.agent.call("rx_intr_wait", timeout_ms=int(1000 * timeout))["queues"]}


def queue_qpns(port, wire):
    """With rx_spread=peer, the QPN of each queue."""
    found = {}
    for node in map(wire.node, range(4 * port.rx_queues)):
        qpn = node.ask(port)
        node.send(port, PACKET, qpn=qpn)
        found[port.receive()[0].queue] = qpn
    return [found[queue] for queue in range(port.rx_queues)]


def test_a_packet_wakes_a_sleeper_only_while_enabled(bed, wire, datapath, framing):
    port, node = bed.port("h1", rx_interrupts=True), wire.node()
    port.call("rx_intr_watch")
    for _ in range(3):
        port.call("rx_intr_enable")
        assert not woken(port, 0)
        node.send(port, PACKET)
        assert woken(port) == {0}
        port.call("rx_intr_disable")
        assert len(port.drain()) == 1
        node.send(port, PACKET)
        port.receive()
        assert not woken(port, 0)


@pytest.mark.parametrize("queues", [1, 4])
def test_a_packet_that_came_before_enabling_wakes_at_once(bed, wire, datapath, queues):
    port, node = bed.port("h1", rx_queues=queues, rx_interrupts=True), wire.node()
    node.send(port, PACKET)
    queue = port.receive()[0].queue
    port.call("rx_intr_watch", queue=queue)
    node.send(port, PACKET)
    wait_for(lambda: port.result("rx_queue_count", queue=queue), "the packet")
    port.call("rx_intr_enable", queue=queue)
    assert woken(port) == {queue}


@pytest.mark.parametrize("queue", range(4))
def test_a_queue_wakes_though_no_other_is_watched_or_polled(bed, wire, datapath, queue):
    port, node = bed.port("h1", rx_queues=4, rx_interrupts=True), wire.node()
    port.call("set_reta", reta=bytes([queue]) * port.info()["reta_size"])
    port.call("rx_intr_watch", queue=queue)
    for _ in range(3):
        port.call("rx_intr_enable", queue=queue)
        node.send(port, PACKET)
        assert woken(port) == {queue}
        port.call("rx_intr_disable", queue=queue)
        port.receive(queue=queue)


def test_more_queues_than_vectors_use_every_vector(bed, wire, datapath):
    port = bed.port("h1", rx_queues=5, rx_interrupts=True, rx_spread="peer")
    qpns, before = queue_qpns(port, wire), bed.lab.counters("h1")
    for queue in range(5):
        port.call("rx_intr_watch", queue=queue)
        port.call("rx_intr_enable", queue=queue)
    for queue, qpn in enumerate(qpns):
        wire.node().send(port, PACKET, qpn=qpn)
        assert woken(port) == {queue}
        port.call("rx_intr_disable", queue=queue)
        port.receive(queue=queue)
    events = bed.lab.counters("h1") - before
    assert [events[f"events.vector{vector}"] for vector in range(VECTORS + 1)] == [2, 2, 1, 0]


def test_interrupts_work_again_after_a_restart(bed, wire, datapath):
    port, node = bed.port("h1", rx_interrupts=True), wire.node()
    for _ in range(3):
        port.call("rx_intr_watch")
        port.call("rx_intr_enable")
        node.send(port, PACKET)
        assert woken(port) == {0}
        port.stop()
        port.start()


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("rounds", [500, pytest.param(100_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("mode", ["flow", "peer"])
def test_no_wake_up_is_lost(bed, wire, datapath, mode, rounds):
    """One packet goes to and fro. Only an interrupt ends a sleep, so losing one stops it."""
    port = bed.port("h1", rx_queues=4, tx_queues=4, rx_interrupts=True, rx_spread=mode)
    targets = [port.address] if mode == "flow" else [
        packets.link_address(qpn, packets.gid_of(port.address)) for qpn in queue_qpns(port, wire)]
    sleepers = [port.echo(queue, interrupts=True) for queue in range(4)]
    peer = bed.port("h2")

    def useful_wakeups():
        return sum(min(counts["wakeups"], counts["packets"])
                   for counts in (sleeper.counts() for sleeper in sleepers))
    for target in targets:
        goal = useful_wakeups() + rounds // len(targets)
        volley = peer.generate(target, 1, flows=61, volley=True)
        while useful_wakeups() < goal:
            volley.wait(volley.counts()["packets"] + 50)
        volley.stop()
    assert all(sleeper.counts()["wakeups"] > rounds // 20 for sleeper in sleepers)


def test_link_and_stats_queries_do_not_reach_the_adapter(bed, datapath):
    port = sleeping_port(bed)
    before = bed.lab.counters("h1")
    for _ in range(100):
        port.call("link", wait=True)
        port.stats()
        port.xstats()
        port.info()
    assert (bed.lab.counters("h1") - before)["verbs_commands"] == 0


def test_an_idle_port_s_threads_fall_asleep(bed):
    port = sleeping_port(bed)
    last = [Usage.of(port.agent), 0]

    def still_for_many_looks():
        now = Usage.of(port.agent)
        last[:] = now, last[1] + 1 if now == last[0] else 0
        return last[1] >= 25
    wait_for(still_for_many_looks, "a second without a wake-up")
