# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Packets over connections between two of our ports."""

import errno

import pytest

from harness import packets, tshark
from harness.netns import tcp_transfer
from harness.port import SPARES, Flag, RxOffload, TxOffload, pump
from harness.wait import wait_for

A, B = "10.0.0.1", "10.0.0.2"
A6, B6 = "fd00::1", "fd00::2"


def split(frame, size):
    return [frame[at:at + size] for at in range(0, len(frame), size)]


def test_every_size_arrives_and_can_be_answered(rc_pair):
    a, b = rc_pair
    assert a.address[0] == packets.FLAG_RC
    sizes = [28, 29, 60, 124, 125, 256, 2044, 2048, 2049, 4092, 4224, 4225, 9000, 65519, 65520]
    sent = [packets.udp(A, B, size=size) for size in sizes] + [packets.udp(A6, B6, size=65520)]
    a.send_to(b, *sent)
    came = b.receive(len(sent))
    assert [m.packet for m in came] == sent
    assert {m.source for m in came} == {b.resolve(a)}
    b.send_to(came[0].source, *sent)
    assert [m.packet for m in a.receive(len(sent))] == sent
    for port in rc_pair:
        counts = port.xstats()
        assert (counts["connections_out"], counts["connections_in"]) == (1, 1)
        assert counts["tx_fragmented"] == 0


def test_packet_takes_only_the_mbufs_that_it_fills(rc_pair):
    a, b = rc_pair
    before = b.pool.in_use()
    a.send_to(b, *(packets.udp(A, B, size=size) for size in (64, 2048, 2049, 65520)))
    came = b.receive(4, hold=True)
    assert [len(m.segments) for m in came] == [1, 1, 2, 31]
    assert came[3].segments[1] == 2176
    assert 35 <= b.pool.in_use() - before <= 35 + SPARES


@pytest.mark.parametrize("size, count", [(64, 3000), (1500, 1000), (65520, 100)])
def test_stream_arrives_in_order(rc_pair, size, count):
    a, b = rc_pair
    pump(a.generate(b, size=size), b.sink(), count, window=32)
    assert a.xstats()["connections_opened"] == 1


@pytest.mark.full
def test_ring_counters_wrap(rc_pair):
    a, b = rc_pair
    pump(a.generate(b), b.sink(), 140000, window=32)


@pytest.mark.parametrize("segment", [2048, 700, 100])
def test_chain_with_more_segments_than_a_wqe_is_packed(rc_pair, segment):
    a, b = rc_pair
    packet = packets.udp(A, B, size=65520)
    chain = split(a.frame(b, packet), segment)
    assert len(chain) > 30
    a.send(chain, chain)
    assert [m.packet for m in b.receive(2)] == [packet] * 2


def test_sender_waits_for_a_receiver_that_pauses(rc_pair, bed):
    a, b = rc_pair
    before = bed.lab.counters("h2")["rnr_naks"]
    sender = a.generate(b, 1)
    sink = b.sink()
    sink.wait(1)
    sink.stop()
    sender.allow(1000)
    wait_for(lambda: bed.lab.counters("h2")["rnr_naks"] > before, "the shared ring to run dry")
    sink = b.sink()
    wait_for(lambda: sink.counts()["packets"] + a.stats()["oerrors"] >= 1000, "every packet's fate")
    assert sink.counts()["reordered"] == sink.counts()["corrupt"] == 0


def test_packets_sent_just_before_a_stop_can_still_be_read(rc_pair, bed):
    a, b = rc_pair
    before = bed.lab.counters("h2")["rx_bytes"]
    sent = [packets.udp(A, B, size=3000 + n) for n in range(10)]
    a.send_to(b, *sent)
    wait_for(lambda: bed.lab.counters("h2")["rx_bytes"] - before >= 30000, "them to arrive")
    source = b.resolve(a)
    a.stop()
    wait_for(lambda: b.xstats()["connections_in"] == 0, "the disconnect")
    assert [(m.source, m.packet) for m in b.receive(10)] == [(source, each) for each in sent]


def test_default_queue_fits_a_modest_pool(bed, rc_port, datapath):
    a = rc_port(bed, "h1", pool=bed.pool("h1", 4095), rx_descriptors=0, tx_descriptors=0)
    b = rc_port(bed, "h2", pool=bed.pool("h2", 4095), rx_descriptors=0, tx_descriptors=0)
    pump(a.generate(b, size=65520), b.sink(), 40, window=8)


def test_mtu_beyond_the_pool_is_refused_with_the_size_it_needs(bed, rc_port):
    with pytest.raises(OSError) as refusal:
        rc_port(bed, "h1", pool=bed.pool("h1", 4095, 2117))
    assert refusal.value.errno == errno.EINVAL
    assert "2118" in bed.agent("h1").log()
    a, b = rc_port(bed, "h2"), rc_port(bed, "h3", pool=bed.pool("h3", 8191, 2118))
    a.send_to(b, packet := packets.udp(A, B, size=65520))
    assert b.receive()[0].packet == packet


def test_empty_pool_costs_packets_but_not_the_connection(rc_pair):
    a, b = rc_pair
    packet = packets.udp(A, B, size=30000)
    b.pool.exhaust(leave=3)
    a.send_to(b, packet)
    b.wait_xstat("rx_drop_no_mbuf", poll=True)
    b.agent.release()
    a.send_to(b, packet)
    assert b.receive()[0].packet == packet
    assert a.xstats()["connections_opened"] == 1


def test_copybreak_has_no_grh_to_skip(bed, rc_port, datapath, framing):
    a, b = rc_port(bed, "h1"), rc_port(bed, "h2", copybreak=256)
    sent = [packets.udp(A, B, size=size) for size in (28, 200, 300, 5000)]
    a.send_to(b, *sent)
    came = b.receive(4)
    assert [m.packet for m in came] == sent
    assert [m.pool == b.pool.name for m in came] == [False, False, True, True]
    assert b.xstats()["connections_in"] == 1


def test_each_tx_queue_connects_and_connections_spread(bed, rc_port, datapath, framing):
    a = rc_port(bed, "h1", tx_queues=4)
    b = rc_port(bed, "h2", rx_queues=2, rx_spread="peer", rss_hf=None)
    for queue in range(4):
        a.send_to(b, packets.udp(A, B, size=5000), queue=queue)
    assert sorted(m.queue for m in b.receive(4)) == [0, 0, 1, 1]
    assert a.xstats()["connections_out"] == b.xstats()["connections_in"] == 4


def test_rss_picks_the_same_queue_as_for_datagrams(bed, rc_port, datapath, framing):
    a, ud, b = rc_port(bed, "h1"), bed.port("h3"), rc_port(bed, "h2", rx_queues=4)
    chosen = []
    for port, size in ((ud, 100), (a, 100), (a, 9000)):
        port.send_to(b, *(packets.udp(A, B, sport=2000 + n, size=size) for n in range(24)))
        chosen.append({m.packet[20:22]: (m.queue, m.rss) for m in b.receive(24)})
    assert chosen[0] == chosen[1] == chosen[2]
    assert len({queue for queue, _ in chosen[0].values()}) == 4


def test_checksum_and_segmentation_offloads(bed, rc_port, datapath, framing):
    a = rc_port(bed, "h1", tx_offloads=TxOffload.MULTI_SEGS | TxOffload.IPV4_CKSUM
                | TxOffload.TCP_CKSUM | TxOffload.TCP_TSO)
    b = rc_port(bed, "h2", rx_offloads=RxOffload.IPV4_CKSUM | RxOffload.TCP_CKSUM)
    data = packets.pattern(60000)
    whole = packets.tcp(A, B, data)
    blank = a.frame(b, whole[:10] + bytes(2) + whole[12:36] + bytes(2) + whole[38:])
    lengths = {"l2_len": a.l2_len, "l3_len": 20, "l4_len": 20}
    flags = Flag.TX_IPV4 | Flag.TX_IP_CKSUM | Flag.TX_TCP_CKSUM
    a.send(blank, ol_flags=flags, **lengths)
    a.send(blank, ol_flags=flags | Flag.TX_TCP_SEG, tso_segsz=20000, **lengths)
    a.send_to(b, whole[:-1] + b"\xff")
    first, *segments, damaged = b.receive(5)
    good = Flag.RX_IP_CKSUM_GOOD | Flag.RX_L4_CKSUM_GOOD
    assert first.packet == whole
    assert all(m.ol_flags & good == good for m in (first, *segments))
    assert b"".join(m.packet[40:] for m in segments) == data
    assert damaged.ol_flags & Flag.RX_L4_CKSUM_BAD


def test_gro_merges_by_the_peer_of_the_connection(bed, rc_port, datapath, framing):
    a, c = rc_port(bed, "h1"), rc_port(bed, "h3")
    b = rc_port(bed, "h2", rx_offloads=RxOffload.TCP_LRO, max_lro_pkt_size=65535)
    before = bed.lab.counters("h2")["rx_bytes"]
    # One TCP flow, whose second half comes from another peer.
    for n, port in enumerate((a, a, c, c)):
        port.send_to(b, packets.tcp(A, B, bytes([n]) * 4000, seq=4000 * n, ident=n))
        wait_for(lambda: bed.lab.counters("h2")["rx_bytes"] - before > 4000 * (n + 1),
                 "it to arrive")
    assert {m.source: m.packet[40:] for m in b.drain()} == {
        b.resolve(a): b"\0" * 4000 + b"\1" * 4000, b.resolve(c): b"\2" * 4000 + b"\3" * 4000}


@pytest.mark.parametrize("size", [10**7, pytest.param(10**8, marks=pytest.mark.full)])
def test_kernel_stacks_ping_and_stream(bed, rc_port, datapath, size):
    """The bridge sleeps on Rx interrupts."""
    a, b = rc_port(bed, "h1", rx_interrupts=True), rc_port(bed, "h2", rx_interrupts=True)
    one, two = bed.stack(a, f"{A}/24", f"{A6}/64"), bed.stack(b, f"{B}/24", f"{B6}/64")
    for here, there, address, address6 in ((one, two, B, B6), (two, one, A, A6)):
        here.ping(address, "-Mdo", "-s", 65492)
        here.ping(address6, "-Mdo", "-s", 65472)
        tcp_transfer(here, there, address, size)
    assert a.xstats()["tx_fragmented"] == b.xstats()["tx_fragmented"] == 0


@pytest.mark.parametrize("vfs", [False, True])
def test_wireshark_reads_the_whole_conversation(make_bed, rc_port, vfs):
    bed = make_bed(capture=True, vfs=vfs)
    a, b = rc_port(bed, "h1"), rc_port(bed, "h2")
    a.send_to(b, packet := packets.udp(A, B, size=1000))
    assert b.receive()[0].packet == packet
    a.stop()
    wait_for(lambda: b.xstats()["connections_in"] == 0, "the disconnect")
    capture = bed.lab.flush_capture()
    tshark.assert_clean(capture)
    messages = tshark.fields(capture, "infiniband.mad.mgmtclass == 7", "infiniband.mad.attributeid",
                             "infiniband.cm.req.serviceid", "infiniband.lrh.lnh")
    assert list(dict.fromkeys(int(m[0], 0) for m in messages)) == [0x10, 0x13, 0x14, 0x15, 0x16]
    assert int(messages[0][1], 0) == 1 << 60 | packets.qpn_of(b.address)
    assert {int(m[2], 0) for m in messages} == {3 if vfs else 2}
