# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Many queues, and what ethdev lets an application do to one."""

import errno

import pytest

from harness import eal, packets
from harness.port import Rss, pump
from harness.remote import BROADCAST
from harness.wait import wait_for

PACKET = packets.udp("10.0.0.1", "10.0.0.2", size=1000)
AVAILABLE, DONE, UNAVAILABLE = range(3)
TX_FULL, TX_DONE = range(2)


def steer(port, queue):
    port.call("set_reta", reta=bytes([queue]) * port.info()["reta_size"])


@pytest.mark.parametrize("rx, tx", [(3, 5), (7, 1), (1, 9),
                                    pytest.param(64, 64, marks=pytest.mark.full)])
def test_any_two_counts_of_queues(bed, datapath, framing, rx, tx):
    a = bed.port("h1", rx_queues=rx, tx_queues=tx, rx_descriptors=128, tx_descriptors=64)
    b = bed.port("h2")
    b.echo()
    for queue in range(tx):
        a.send_to(b, PACKET, queue=queue)
        a.receive()
    b.agent.call("jobs_stop")
    for queue in range(rx if rx > 1 else 0):
        steer(a, queue)
        b.send_to(a, PACKET)
        assert a.receive(queue=queue)[0].packet == PACKET


def test_64_queues_each_way(bed):
    test_any_two_counts_of_queues(bed, None, None, 64, 64)


def test_65_queues_are_refused(bed):
    for counts in (65, 1), (1, 65):
        with pytest.raises(OSError) as error:
            bed.plug("h1").configure(*counts)
        assert error.value.errno == errno.EINVAL


def test_a_queue_s_rings_are_made_on_its_socket(bed, datapath):
    port = bed.plug("h1")
    try:
        before = port.agent.counts("numa")
    except OSError as error:
        pytest.skip(f"the kernel offers no memory policies: {error}")
    port.configure(3, 1)
    pool = bed.pool("h1")
    for queue, socket in enumerate((0, None, 0)):
        port.setup_rx(queue, pool, socket=socket)
    port.setup_tx(0)
    port.start()
    assert port.agent.counts("numa") - before == {"on_a_node": 2, "anywhere": 1}
    assert port.agent.result("numa") == 0, "the thread's own policy is back"


def test_each_queue_has_its_own_counters(bed, datapath, framing):
    a, b = bed.port("h1", tx_queues=3), bed.port("h2", rx_queues=3)
    for queue in range(3):
        steer(b, queue)
        a.send_to(b, *[PACKET] * (queue + 1), queue=queue)
        b.receive(queue + 1, queue)
    for port, way in (a, "tx"), (b, "rx"):
        counts = port.xstats()
        assert [counts[f"{way}_q{queue}_packets"] for queue in range(3)] == [1, 2, 3]
        assert counts[f"{way}_q2_bytes"] == 3 * (port.l2_len + len(PACKET))


@pytest.mark.parametrize("queue", [0, 1])
def test_an_rx_queue_stops_and_starts_alone(bed, datapath, framing, queue):
    a, b = bed.port("h1"), bed.port("h2", rx_queues=2)
    b.call("rx_queue_stop", queue=queue)
    assert [b.call("rx_queue_info", queue=q)["started"] for q in (queue, 1 - queue)] == [0, 1]
    steer(b, queue)
    a.send_to(b, PACKET)
    wait_for(lambda: b.drain(1 - queue) or b.xstats()["rx_drop_queue_stopped"], "the drop")
    steer(b, 1 - queue)
    a.send_to(b, PACKET)
    b.receive(queue=1 - queue)
    b.call("rx_queue_start", queue=queue)
    steer(b, queue)
    a.send_to(b, PACKET)
    b.receive(queue=queue)
    assert (b.stats()["ipackets"], b.xstats()["rx_drop_queue_stopped"]) == (2, 1)


@pytest.mark.parametrize("queue", [0, 1])
def test_a_tx_queue_stops_and_starts_alone(bed, datapath, framing, queue):
    a, b = bed.port("h1", tx_queues=2), bed.port("h2")
    for _ in range(2):
        a.send_to(b, PACKET, queue=queue)
        b.receive()
        a.call("tx_queue_stop", queue=queue)
        assert not a.call("tx_queue_info", queue=queue)["started"]
        a.send_to(b, PACKET, queue=1 - queue)
        b.send_to(b.receive()[0].source, PACKET)
        a.receive()
        a.call("tx_queue_start", queue=queue)


def test_deferred_queues_wait_for_their_own_start(bed, datapath):
    a, b = bed.port("h1"), bed.plug("h2")
    b.configure(2, 2, rss_hf=Rss.ALL)
    b.pool = bed.pool("h2")
    for queue in range(2):
        b.setup_rx(queue, b.pool, deferred=queue)
        b.setup_tx(queue, deferred=queue)
    b.start()
    for way in "rx", "tx":
        assert [b.call(f"{way}_queue_info", queue=q)["started"] for q in range(2)] == [1, 0]
        b.call(f"{way}_queue_start", queue=1)
    steer(b, 1)
    a.send_to(b, PACKET)
    b.send_to(b.receive(queue=1)[0].source, PACKET, queue=1)
    a.receive()


@pytest.mark.parametrize("queues", [1, 2])
def test_rx_queue_count_and_descriptor_status(bed, datapath, queues):
    a, b = bed.port("h1"), bed.port("h2", rx_queues=queues, rx_descriptors=128)
    queue = queues - 1
    if queue:
        steer(b, queue)

    def status(*offsets):
        return [b.result("rx_descriptor_status", queue=queue, offset=n) for n in offsets]
    assert (b.result("rx_queue_count", queue=queue), status(0)) == (0, [AVAILABLE])
    a.send_to(b, *[PACKET] * 40)
    wait_for(lambda: b.result("rx_queue_count", queue=queue) == 40, "40 packets")
    assert status(0, 39, 40) == [DONE, DONE, AVAILABLE]
    b.receive(10, queue)
    assert (b.result("rx_queue_count", queue=queue), status(29, 30)) == (30, [DONE, AVAILABLE])
    with pytest.raises(OSError):
        status(128)
    assert len(b.drain()) == 30


def test_tx_descriptor_status(make_bed, datapath):
    bed = make_bed()
    a, b = bed.port("h1", tx_descriptors=64), bed.port("h2")
    a.send_to(b, PACKET)
    b.receive()

    def full():
        return sum(a.result("tx_descriptor_status", offset=n) == TX_FULL for n in range(64))
    wait_for(lambda: full() == 0, "the first completion")
    bed.lab.set("h1", hold_sends=1)
    a.send_to(b, *[PACKET] * 10)
    assert full() == 10
    if eal.release() >= (24, 3):
        assert a.result("tx_queue_count") == 10
    bed.lab.set("h1", hold_sends=0)
    wait_for(lambda: full() == 0, "the completions")


@pytest.mark.parametrize("mode", ["flow", "peer"])
@pytest.mark.parametrize("group", [BROADCAST, "ff02::1"])
def test_multicast_comes_once_and_ours_never(bed, datapath, framing, mode, group):
    a, b = (bed.port(host, rx_queues=4, tx_queues=6, rx_spread=mode) for host in ("h1", "h2"))
    source = "fe80::1" if ":" in group else "10.0.0.1"
    if group != BROADCAST:
        a.join(group)
        b.join(group)
    sent = [packets.udp(source, group, sport=2000 + queue) for queue in range(6)]
    for queue, packet in enumerate(sent):
        a.send_to(group, packet, queue=queue)
    assert sorted(frame.packet for frame in b.receive(6)) == sorted(sent)
    b.send_to(group, packets.udp(source, group, b"answer"))
    assert a.receive()[0].packet.endswith(b"answer")
    assert a.drain() == b.drain() == []


def test_lcores_send_and_receive_at_once(bed, datapath, framing):
    a, b = (bed.port(host, rx_queues=4, tx_queues=4) for host in ("h1", "h2"))
    a.send_to(BROADCAST, packets.arp(1, a.own, "10.0.0.1", "10.0.0.2"))
    b.send_to(b.receive()[0].source, PACKET)
    a.receive()
    sinks = [a.sink(queue, thread=True) for queue in range(4)]
    for queue in range(4):
        b.echo(queue, thread=True)
    generators = [a.generate(b, size=700, flows=16, first_flow=16 * queue, queue=queue, thread=True)
                  for queue in range(4)]
    for done in range(1, 9):
        for generator in generators:
            generator.allow(64)
        expected = 256 * done
        wait_for(lambda: sum(sink.counts()["packets"] for sink in sinks) == expected, "the echoes")
        a.xstats()
    assert pump(generators[0], sinks, 16)["flows"] == 64
    for sink in sinks:
        assert set(sink.counts().nonzero()) == {"packets", "bytes", "flows"}


@pytest.mark.parametrize("mode", ["flow", "peer"])
def test_tables_and_settings_change_under_traffic(bed, wire, datapath, mode):
    a = bed.port("h1", rx_queues=2, tx_queues=2, rx_spread=mode, copybreak=256)
    b = bed.port("h2")
    b.echo()
    sinks = [a.sink(queue, thread=True) for queue in range(2)]
    generators = [a.generate(b, size=size, flows=8, first_flow=8 * queue, queue=queue, thread=True)
                  for queue, size in enumerate((64, 1500))]
    for turn in range(1, 21):
        for generator in generators:
            generator.allow(16)
        strangers = [wire.node(20 * turn + number) for number in range(20)]
        for node in strangers:
            a.peer_add(node.address)
        strangers[0].send(a, PACKET)
        a.call("peer_remove", addr=strangers[1].address)
        a.join(f"239.2.0.{turn}", wait=False)
        a.set_mac(bytes([2, 0, 0, 0, 0, turn]))
        a.set_mtu(2044 - turn)
        if turn % 5 == 0:
            a.call("set_rss", rss_hf=Rss.ALL)
        a.xstats()
        wait_for(lambda: sum(sink.counts()["packets"] for sink in sinks) == 32 * turn, "the echoes")
    assert not any(sink.counts()["corrupt"] for sink in sinks)
