# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Small packets in small mbufs."""

import pytest

from harness import packets
from harness.port import SPARES, Port, Rss, pump
from harness.wait import wait_for

RING = 128


def udp(size, sport=1024):
    return packets.udp("10.0.0.1", "10.0.0.2", size=size, sport=sport)


def with_pools(bed, *pools, queues=1):
    port = bed.plug("h2")
    port.configure(queues, 1, mtu=2044, rss_hf=Rss.ALL if queues > 1 else None)
    for queue in range(queues):
        port.setup_rx(queue, *pools, descriptors=RING)
    port.setup_tx(0)
    port.pool = bed.pool("h2", 63)
    return port.start()


def small_pools(agent):
    return [name for name in agent.pools() if name.startswith("ipoib_small")]


@pytest.fixture
def sender(bed, datapath, framing):
    return bed.port("h1")


def test_it_is_off_unless_asked_for(bed, sender):
    port = bed.port("h2")
    sender.send_to(port, udp(50))
    assert port.receive()[0].pool == port.pool.name
    assert not small_pools(port.agent)


@pytest.mark.parametrize("queues", [1, 2])
def test_a_packet_goes_into_the_smallest_pool_that_holds_it(bed, sender, queues):
    small, medium, large = (bed.pool("h2", 1023, 128 + room) for room in (256, 1024, 2048))
    port = with_pools(bed, large, small, medium, queues=queues)
    for size, pool in [(28, small), (200, small), (256 - port.l2_len, small), (257, medium),
                       (900, medium), (1025, large), (2044, large)] * 2:
        sender.send_to(port, udp(size, 1024 + size))
        [got] = port.receive()
        assert (got.packet, got.pool, len(got.segments)) == (udp(size, 1024 + size), pool.name, 1)
        assert got.port == port.id and got.packet_type


def test_the_large_buffer_is_posted_again(bed, sender):
    small, large = bed.pool("h2", 2047, 384), bed.pool("h2", 1023)
    port = with_pools(bed, small, large)
    posted = large.in_use()
    pump(sender.generate(port), port.sink(hold=True), 1000, window=25)
    assert large.in_use() - posted <= SPARES and small.in_use() >= 1000
    assert port.xstats()["rx_copybreak"] == 1000


def test_an_empty_small_pool_falls_back_to_the_large_buffer(bed, sender):
    small, large = bed.pool("h2", 63, 384), bed.pool("h2", 1023)
    port = with_pools(bed, small, large)
    small.exhaust(leave=3)
    sent = [udp(60 + n) for n in range(10)]
    sender.send_to(port, *sent)
    got = port.receive(10, hold=True)
    assert [frame.packet for frame in got] == sent
    assert [frame.pool for frame in got].count(large.name) == 7


def test_an_empty_large_pool_does_not_stop_small_packets(bed, sender):
    small, large = bed.pool("h2", 255, 384), bed.pool("h2", 255)
    port = with_pools(bed, small, large)
    large.exhaust()
    # Large packets that the application keeps must not use up the ring either.
    generator, sink = sender.generate(port, size=1500, first_flow=1), port.sink(hold=True)
    for sent in range(16, 2 * RING + 1, 16):
        generator.allow(16)
        wait_for(lambda: sink.counts()["packets"] + port.xstats()["rx_drop_no_mbuf"] == sent,
                 "the large packets")
    sink.stop()
    pump(sender.generate(port), port.sink(), 4 * RING, window=16)


def test_the_device_argument_makes_a_pool_like_the_application_s(bed, sender):
    port = bed.port("h2", copybreak=256, pool=bed.pool("h2", private=48))
    sender.send_to(port, udp(60), udp(256 - port.l2_len), udp(257))
    got = port.receive(3)
    assert [frame.pool == port.pool.name for frame in got] == [False, False, True]
    assert {frame.private for frame in got} == {48}
    assert got[0].headroom >= 128 - port.l2_len


@pytest.mark.parametrize("first", ["copybreak", "fast free"])
def test_it_makes_no_small_mbuf_beside_a_port_with_fast_free(make_bed, first):
    bed = make_bed()
    sender, other = bed.port("h1"), Port(bed.agent("h2"), "net_null")
    other.call("claim_fast_free", on=first == "fast free")
    port = bed.port("h2", copybreak=256)

    def is_copied():
        sender.send_to(port, udp(60))
        return port.receive()[0].pool != port.pool.name
    assert is_copied() == (first == "copybreak")
    other.call("claim_fast_free", on=True)
    assert not is_copied() and not is_copied()
    assert port.agent.log().count("MBUF_FAST_FREE") == 1


def test_a_packet_from_before_the_first_poll_heeds_fast_free_too(bed, wire):
    port, node = bed.port("h2", copybreak=256, ip="10.0.0.2"), wire.node()
    Port(bed.agent("h2"), "net_null").call("claim_fast_free", on=True)
    node.send(port, udp(60), packets.arp(1, node.address, node.ip, "10.0.0.2"))
    port.wait_xstat("rx_answered")
    assert port.receive()[0].pool == port.pool.name


def test_translated_packets_survive_it(bed, wire, datapath):
    port, node = bed.port("h2", copybreak=256), wire.node()
    node.send(port, packets.advertisement(node.address, "fd00::2", "fd00::1"))
    [got] = port.receive()
    assert got.packet == packets.advertisement(got.source, "fd00::2", "fd00::1")


def test_small_mbufs_stay_valid_after_close(bed, sender):
    port = bed.port("h2", copybreak=256)
    agent, sent = port.agent, [udp(60 + n) for n in range(20)]
    sender.send_to(port, *sent)
    [pool] = {frame.pool for frame in port.receive(20, hold=True)}
    port.close()
    successor = bed.port("h2", copybreak=256, pool=port.pool)
    pump(sender.generate(successor), successor.sink(), 200, window=25)
    assert [frame.packet for frame in port.held()] == sent
    assert pool in small_pools(agent) and agent.pools()[pool]["in_use"] >= 20
    agent.call("jobs_stop")
    agent.release()
    successor.close()
    wait_for(lambda: not small_pools(agent), "the small pools to go")


def test_testpmd_with_several_pools(bed):
    pmd = bed.testpmd("h2", "--multi-rx-mempool", "--mbuf-size=384,2176", "--forward-mode=icmpecho")
    one = bed.stack(bed.port("h1"), "10.0.0.1/24")
    pmd.wait_link()
    pmd.command("start")
    one.ping("10.0.0.2", count=3)
    copied = pmd.xstats()["rx_copybreak"]
    one.ping("10.0.0.2", "-s", 1400, count=3)
    assert copied >= 3
