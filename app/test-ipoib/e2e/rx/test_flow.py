# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""rx_spread=flow: RSS in software."""

import errno

import pytest

from harness import packets
from harness.packets import toeplitz
from harness.port import Flag, Rss, RxOffload, pump
from harness.wait import wait_for

KEY = bytes.fromhex("6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c"
                    "6a42b73bbeac01fa")
# Microsoft's RSS verification suite: source and destination, then the hash without and with ports.
VECTORS = [
    ("66.9.149.187", 2794, "161.142.100.80", 1766, 0x323e8fc2, 0x51ccc178),
    ("199.92.111.2", 14230, "65.69.140.83", 4739, 0xd718262a, 0xc626b0ea),
    ("24.19.198.95", 12898, "12.22.207.184", 38024, 0xd2d0a5de, 0x5c2b394a),
    ("38.27.205.30", 48228, "209.142.163.6", 2217, 0x82989176, 0xafc7327f),
    ("153.39.163.191", 44251, "202.188.127.2", 1303, 0x5d1809c5, 0x10e828a2),
    ("3ffe:2501:200:1fff::7", 2794, "3ffe:2501:200:3::1", 1766, 0x2cc18cd5, 0x40207d3d),
    ("3ffe:501:8::260:97ff:fe40:efab", 14230, "ff02::1", 4739, 0x0f0c461c, 0xdde51bbf),
    ("3ffe:1900:4545:3:200:f8ff:fe21:67cf", 44251, "fe80::200:f8ff:fe21:67cf", 38024, 0x4b61e985,
     0x02d1feef),
]


def hashes(a, b, sent):
    """Checks on the way that each packet is on the queue that the RETA names."""
    reta = b.call("reta", size=b.info()["reta_size"])["reta"]
    a.send_to(b, *sent)
    got = {frame.packet: frame for frame in b.receive(len(sent))}
    for frame in got.values():
        assert frame.queue == (reta[frame.rss % len(reta)] if frame.ol_flags & Flag.RX_RSS_HASH
                               else 0)
    return [got[packet].rss if got[packet].ol_flags & Flag.RX_RSS_HASH else None for packet in sent]


@pytest.fixture
def ends(bed, datapath, framing):
    return bed.port("h1"), bed.port("h2", rx_queues=4, rss_key=KEY, rx_offloads=RxOffload.RSS_HASH)


def test_the_published_vectors(ends):
    a, b = ends
    for build in packets.tcp, packets.udp:
        sent = [build(src, dst, sport=sport, dport=dport) for src, sport, dst, dport, *_ in VECTORS]
        b.call("set_rss", rss_hf=Rss.ALL)
        assert hashes(a, b, sent) == [vector[5] for vector in VECTORS]
        b.call("set_rss", rss_hf=Rss.IPV4 | Rss.IPV6)
        assert hashes(a, b, sent) == [vector[4] for vector in VECTORS]


def test_one_queue_gets_the_hash_too(bed, datapath):
    a, b = bed.port("h1"), bed.port("h2", rss_hf=Rss.ALL, rss_key=KEY,
                                    rx_offloads=RxOffload.RSS_HASH)
    src, sport, dst, dport, _, expected = VECTORS[0]
    assert hashes(a, b, [packets.tcp(src, dst, sport=sport, dport=dport)]) == [expected]


def test_hash_types(ends):
    a, b = ends
    src, sport, dst, dport, addresses, ports = VECTORS[0]
    segment = packets.tcp(src, dst, sport=sport, dport=dport)
    sent = [segment, packets.udp(src, dst, sport=sport, dport=dport),
            packets.echo_request(src, dst),
            packets.ip(src, dst, packets.TCP, segment[20:], options=b"\1" * 8),
            packets.ip(src, dst, packets.TCP, segment[20:] + bytes(4), fragment=0x2000),
            packets.ip(src, dst, packets.TCP, b"\1\2"), packets.tcp("fd00::1", "fd00::2")]
    b.call("set_rss", rss_hf=Rss.IPV4 | Rss.IPV4_TCP)
    assert b.call("rss")["rss_hf"] == Rss.IPV4 | Rss.IPV4_TCP
    assert hashes(a, b, sent) == [ports, addresses, addresses, ports, addresses, addresses, None]
    b.call("set_rss", rss_hf=Rss.IPV4_UDP)
    assert hashes(a, b, sent) == [None, ports, None, None, None, None, None]


def test_the_key_can_be_changed(ends):
    a, b = ends
    key = packets.pattern(40, 77)
    b.call("set_rss", rss_hf=Rss.ALL, rss_key=key)
    assert b.call("rss")["rss_key"] == key.hex()
    sent = [packets.udp("10.1.2.3", "10.4.5.6"), packets.tcp("fd12::3456", "fdab::cdef")]
    assert hashes(a, b, sent) == [toeplitz(key, sent[0][12:24]), toeplitz(key, sent[1][8:44])]


def test_the_reta_can_be_changed_in_part(ends):
    a, b = ends
    size = b.info()["reta_size"]
    assert b.call("reta", size=size)["reta"] == [n % 4 for n in range(size)]
    b.call("set_reta", reta=b"\3\xff" * (size // 2))
    assert b.call("reta", size=size)["reta"] == [3, 1, 3, 3] * (size // 4)
    hashes(a, b, [packets.udp("10.0.0.1", "10.0.0.2", sport=n) for n in range(2000, 2030)])
    with pytest.raises(OSError) as error:
        b.call("set_reta", reta=bytes([4]) * size)
    assert error.value.errno == errno.EINVAL


@pytest.mark.parametrize("threads", [False, True], ids=["one-lcore", "four-lcores"])
def test_256_flows_of_one_peer_spread_and_keep_their_order(bed, datapath, framing, threads):
    a, b = bed.port("h1"), bed.port("h2", rx_queues=4)
    generator = a.generate(b, flows=256)
    sinks = [b.sink(queue, thread=threads) for queue in range(4)]
    pump(generator, sinks, 16)
    assert pump(generator, sinks, 256 * 12 - 16)["flows"] == 256, "a flow is on one queue"
    for sink in sinks:
        assert 0.15 <= sink.counts()["packets"] / (256 * 12) <= 0.35


@pytest.mark.parametrize("idle", [0, 2])
@pytest.mark.parametrize("how", ["stopped", "unpolled", "hoarding"])
def test_one_queue_does_not_stall_the_others(bed, datapath, how, idle):
    a, b = bed.port("h1"), bed.plug("h2")
    b.configure(4, 1, rss_hf=Rss.ALL)
    for queue in range(4):
        b.setup_rx(queue, bed.pool("h2", 511), descriptors=128)
    b.setup_tx(0)
    b.start()
    if how == "stopped":
        b.call("rx_queue_stop", queue=idle)
    elif how == "hoarding":
        b.sink(idle, hold=True)
    sinks = [b.sink(queue) for queue in range(4) if queue != idle]
    generator = a.generate(b, flows=64)

    def accounted():
        counts = b.xstats()
        return counts["rx_handed_over"] + sum(n for name, n in counts.items() if "_drop_" in name)
    rounds = 60
    for sent in range(32, 64 * rounds + 1, 32):
        generator.allow(32)
        wait_for(lambda: accounted() >= sent, f"{sent} packets")
    for sink in sinks:
        counts = sink.counts()
        assert counts["packets"] == counts["flows"] * rounds > 0


def test_a_packet_comes_in_an_mbuf_of_its_queue_s_pool(bed, datapath, framing):
    a, b = bed.port("h1"), bed.plug("h2")
    b.configure(3, 1, mtu=2044, rss_hf=Rss.ALL, rx_offloads=RxOffload.SCATTER)
    pools = [bed.pool("h2"), bed.pool("h2", 2047, 9000, private=64), bed.pool("h2", 4095, 700)]
    for queue, pool in enumerate(pools):
        b.setup_rx(queue, pool)
    b.setup_tx(0)
    sent = [packets.udp("10.0.0.1", "10.0.0.2", sport=2000 + n, size=2044 - 65 * n)
            for n in range(30)]
    a.send_to(b.start(), *sent)
    got = b.receive(len(sent))
    assert sorted(frame.packet for frame in got) == sorted(sent)
    assert {(frame.queue, frame.pool) for frame in got} == {(q, pools[q].name) for q in range(3)}
    assert all(frame.ol_flags & Flag.RX_RSS_HASH and frame.packet_type for frame in got)


def test_bulk_replies_reach_a_qp_that_only_sends(bed, wire, datapath):
    port, node = bed.port("h1", tx_queues=2), wire.node()
    port.send_to(node.address, packets.udp("10.0.0.1", node.ip), queue=1)
    replies = [packets.udp(node.ip, "10.0.0.1", size=100 + n) for n in range(200)]
    node.send(port, *replies, qpn=wire.receive().sqpn)
    assert [m.packet for m in port.receive(len(replies))] == replies
