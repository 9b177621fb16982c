# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Every value that rte_eth_dev_info_get() advertises is accepted, and then works."""

import errno

import pytest

from harness import packets
from harness.port import Rss, RxOffload, TxOffload
from harness.wait import wait_for

LARGE = "Default=0x7fff, ipoib, mtu=5: ALL=full;"
SMALL = "Default=0x7fff, ipoib, mtu=3: ALL=full;"


def udp(size=100, **fields):
    return packets.udp("10.0.0.1", "10.0.0.2", size=size, **fields)


def exchange(a, b, packet, **options):
    for sender, receiver in (a, b), (b, a):
        sender.send_to(receiver, packet, **options)
        assert receiver.receive()[0].packet == packet


def bits(mask):
    return [1 << n for n in range(64) if mask >> n & 1]


@pytest.mark.parametrize("mode", ["datagram", "connected"])
@pytest.mark.parametrize("limit", ["min_mtu", "max_mtu"])
def test_the_mtu_limits_are_taken_at_every_stage(bed, mode, limit):
    ports = [bed.plug(host, mode=mode) for host in ("h1", "h2")]
    mtu = ports[0].info()[limit]
    ports[0].setup(mtu=mtu, rx_offloads=RxOffload.SCATTER, pool=bed.pool("h1", 4095))
    ports[1].setup(mtu=None, rx_offloads=RxOffload.SCATTER, pool=bed.pool("h2", 4095)).set_mtu(mtu)
    for port in ports:
        port.start().set_mtu(mtu)
        assert port.result("mtu") == port.info()[limit] == mtu
    if mode == "connected":
        # Only ARP or ND tells that a peer takes connections.
        for port, other in ports, reversed(ports):
            port.send_to("255.255.255.255", packets.arp(1, port.mac, "10.0.0.1", "10.0.0.2"))
            other.receive()
    exchange(*ports, udp(mtu))


def test_max_mtu_is_the_partition_s_and_never_falls(make_bed):
    bed = make_bed(hosts=1)
    port = bed.port("h1", mtu=None, pool=bed.pool("h1", 2047, 128 + 4092))
    assert port.info()["max_mtu"] == 2044
    for partitions, mtu in (LARGE, 4092), (SMALL, 1020):
        bed.lab.set_partitions(partitions, restart=True)
        wait_for(lambda: port.ipoib().datagram_mtu == mtu, "the group's new MTU", 90)
        assert port.info()["max_mtu"] == 4092
        port.set_mtu(4092)
    assert "allows 1020 bytes" in port.agent.log()
    late = bed.port("h1", mtu=1500)
    assert late.info()["max_mtu"] == 1500


def test_max_mtu_of_a_port_that_was_probed_without_a_subnet_stays_good(make_bed):
    bed = make_bed(hosts=2)
    bed.lab.link("h1", False)
    port = bed.plug("h1")
    mtu = port.info()["max_mtu"]
    bed.lab.link("h1", True)
    port.setup(mtu=mtu).start()
    port.stop()
    port.setup(mtu=mtu).start().set_mtu(mtu)
    peer = bed.port("h2")
    exchange(port, peer, udp(2044))
    port.send_to(peer, udp(mtu))
    assert packets.too_big_mtu(port.receive()[0].packet) == 2044


def test_a_larger_mtu_is_refused_with_the_cure(bed):
    port = bed.plug("h1")
    port.agent.forget_log()
    with pytest.raises(OSError) as error:
        port.configure(mtu=9000, rx_offloads=RxOffload.SCATTER)
    assert error.value.errno == errno.EINVAL
    assert "mtu=5" in port.agent.log() and "mode=connected" in port.agent.log()


@pytest.mark.parametrize("limit", ["nb_min", "nb_max"])
@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_the_descriptor_limits(bed, datapath, mode, limit):
    port = bed.plug("h1", mode=mode)
    rx, tx = (port.info()[f"{side}_desc_lim.{limit}"] for side in ("rx", "tx"))
    port.setup(rx_descriptors=rx, tx_descriptors=tx).start()
    assert port.call("rx_queue_info", queue=0)["descriptors"] == rx
    assert port.call("tx_queue_info", queue=0)["descriptors"] == tx
    exchange(port, bed.port("h2", mode=mode), udp())


@pytest.mark.full
def test_the_most_queues(bed):
    port, peer = bed.plug("h1"), bed.port("h2")
    info = port.info()
    rx, tx = info["max_rx_queues"], info["max_tx_queues"]
    port.setup(rx, tx, rx_descriptors=64, tx_descriptors=32).start()
    port.call("set_reta", reta=bytes([rx - 1]) * info["reta_size"])
    port.send_to(peer, udp(), queue=tx - 1)
    peer.send_to(peer.receive()[0].source, udp())
    assert port.receive()[0].queue == rx - 1


def test_every_offload_of_the_port_and_of_a_queue(bed):
    port, peer = bed.plug("h1"), bed.port("h2")
    info, pool = port.info(), bed.pool("h1")
    port.pool = pool
    rx, tx = info["rx_offload_capa"], info["tx_offload_capa"]
    assert not info["rx_queue_offload_capa"] & ~rx and not info["tx_queue_offload_capa"] & ~tx
    cases = [({"rx_offloads": bit}, 0, 0) for bit in bits(rx)]
    cases += [({"tx_offloads": bit}, 0, 0) for bit in bits(tx)]
    cases += [({"rx_offloads": rx, "tx_offloads": tx, "max_lro_pkt_size": info["max_lro_pkt_size"]},
               0, 0), ({}, info["rx_queue_offload_capa"], info["tx_queue_offload_capa"])]
    for conf, of_rx_queue, of_tx_queue in cases:
        port.configure(rss_hf=Rss.IP, **conf)
        port.setup_rx(0, pool, offloads=of_rx_queue, descriptors=0)
        port.setup_tx(0, offloads=of_tx_queue, descriptors=0)
        exchange(port.start(), peer, udp())
        port.stop()


def test_the_most_pools_and_the_smallest_buffer(bed):
    port, peer = bed.plug("h1"), bed.port("h2")
    info = port.info()
    sizes = [info["min_rx_bufsize"] << n for n in range(info["max_rx_mempools"] - 1)] + [2048]
    pools = [bed.pool("h1", 1023, 128 + size) for size in sizes]
    port.configure()
    port.setup_rx(0, *pools)
    port.setup_tx(0)
    peer.send_to(port.start(), *(udp(size - 14) for size in sizes))
    assert [frame.pool for frame in port.receive(len(sizes))] == [pool.name for pool in pools]


def test_a_packet_in_as_many_segments_as_it_has_bytes(bed, datapath):
    a, b = bed.port("h1"), bed.port("h2")
    frame = a.frame(b, udp(1000))
    assert a.info()["tx_desc_lim.nb_mtu_seg_max"] >= len(frame)
    a.send([frame[n:n + 1] for n in range(len(frame))])
    assert b.receive()[0].packet == udp(1000)


def test_every_speed_may_be_asked_for(bed):
    port = bed.plug("h1")
    speeds = port.info()["speed_capa"]
    for speed in bits(speeds):
        port.configure(link_speeds=speed | 1)
    assert port.setup(link_speeds=speeds).start().link_up()


def test_fast_free_is_taken_and_leaves_copybreak_on(bed):
    port = bed.port("h1", copybreak=128, tx_offloads=TxOffload.MBUF_FAST_FREE)
    peer, sizes = bed.port("h2"), [60, 1000] * 8
    peer.send_to(port, *map(udp, sizes))
    port.echo()
    assert [len(frame.packet) for frame in peer.receive(len(sizes))] == sizes
    assert port.xstats()["rx_copybreak"] == 8
