# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite tx: checksums, segmentation and LRO, against packets that Python builds."""

import errno

import pytest

from harness import packets
from harness.port import Flag, RxOffload, TxOffload
from harness.wait import wait_for

V4, V6 = ("10.0.0.1", "10.0.0.2"), ("2001:db8::1", "2001:db8::2")
VERSIONS = pytest.mark.parametrize("ips", [V4, V6], ids=["ipv4", "ipv6"])
CHECKSUMS = TxOffload.IPV4_CKSUM | TxOffload.TCP_CKSUM | TxOffload.UDP_CKSUM
ALL = CHECKSUMS | TxOffload.TCP_TSO | TxOffload.UDP_TSO | TxOffload.MULTI_SEGS
RX_CHECKSUMS = RxOffload.IPV4_CKSUM | RxOffload.TCP_CKSUM | RxOffload.UDP_CKSUM
RX_FLAGS = (Flag.RX_IP_CKSUM_GOOD | Flag.RX_IP_CKSUM_BAD | Flag.RX_L4_CKSUM_GOOD
            | Flag.RX_L4_CKSUM_BAD)
TIMESTAMP = b"\x01\x01\x08\x0a" + bytes(range(8))
CWR = 0x80


def l3_len(ips):
    return 20 if ips is V4 else 40


def ip_flags(ips):
    return Flag.TX_IPV4 | Flag.TX_IP_CKSUM if ips is V4 else Flag.TX_IPV6


def spoil(packet, *offsets):
    spoilt = bytearray(packet)
    for offset in offsets:
        spoilt[offset] ^= 0x5a
    return bytes(spoilt)


def without_checksums(packet, ips, field):
    return spoil(packet, l3_len(ips) + field, *([10] if ips is V4 else []))


def chunks(data, size):
    return [data[at:at + size] for at in range(0, len(data), size)]


@pytest.fixture
def ports(bed, datapath, framing):
    return bed.port("h1", tx_offloads=ALL), bed.port("h2", rx_offloads=RX_CHECKSUMS)


@VERSIONS
def test_checksums_are_filled_in_without_touching_the_mbuf(ports, ips):
    a, b = ports
    for size in (0, 1, 33, 1401):
        data = packets.pattern(size)
        for packet, flag, field in [
                (packets.tcp(*ips, data, options=TIMESTAMP), Flag.TX_TCP_CKSUM, 16),
                (packets.udp(*ips, data), Flag.TX_UDP_CKSUM, 6)]:
            frame = a.frame(b, without_checksums(packet, ips, field))
            for outgoing in (frame, chunks(frame, 37)):
                a.send(outgoing, ol_flags=flag | ip_flags(ips), l2_len=a.l2_len,
                       l3_len=l3_len(ips), prepare=True, hold=True)
                assert b.receive()[0].packet == packet
                assert a.held()[-1].data == frame


def test_a_udp_checksum_of_zero_is_sent_as_all_ones(ports):
    a, b = ports
    packet = packets.udp(*V4, packets.udp(*V4, bytes(2))[26:28])
    assert packet[26:28] == b"\xff\xff"
    a.send_to(b, without_checksums(packet, V4, 6), ol_flags=Flag.TX_UDP_CKSUM | ip_flags(V4))
    assert b.receive()[0].packet == packet


@VERSIONS
def test_received_checksums_are_judged(ports, ips):
    a, b = ports
    ip_good = Flag.RX_IP_CKSUM_GOOD if ips is V4 else 0
    tcp, udp = packets.tcp(*ips, packets.pattern(1001)), packets.udp(*ips, size=99)
    at = l3_len(ips) + 6
    cases = [(tcp, ip_good | Flag.RX_L4_CKSUM_GOOD), (udp, ip_good | Flag.RX_L4_CKSUM_GOOD),
             (spoil(tcp, -1), ip_good | Flag.RX_L4_CKSUM_BAD),
             (spoil(udp, -1), ip_good | Flag.RX_L4_CKSUM_BAD),
             (udp[:at] + bytes(2) + udp[at + 2:],
              ip_good | (Flag.RX_L4_CKSUM_GOOD if ips is V4 else 0)),
             (packets.echo_request(*ips), ip_good)]
    if ips is V4:
        cases.append((spoil(udp, 10), Flag.RX_IP_CKSUM_BAD | Flag.RX_L4_CKSUM_GOOD))
    a.send_to(b, *(packet for packet, _ in cases))
    assert [(m.packet, m.ol_flags & RX_FLAGS) for m in b.receive(len(cases))] == cases


def test_a_port_that_has_not_asked_does_nothing(bed, datapath):
    a, b = bed.port("h1"), bed.port("h2")
    packet = without_checksums(packets.udp(*V4, size=99), V4, 6)
    a.send_to(b, packet, ol_flags=Flag.TX_UDP_CKSUM | ip_flags(V4))
    [m] = b.receive()
    assert (m.packet, m.ol_flags & RX_FLAGS) == (packet, 0)


@VERSIONS
@pytest.mark.parametrize("size, mss", [(60000, 1448), (1448, 1448), (9001, 24)])
def test_tcp_is_segmented(ports, ips, size, mss):
    """The last case makes more segments than there are bounce buffers or free WQEs."""
    a, b = ports
    data, seq = packets.pattern(size), 0xfffff000
    flags = packets.ACK | packets.PSH | packets.FIN | CWR
    whole = packets.tcp(*ips, data, seq=seq, flags=flags, options=TIMESTAMP, ident=0xfffe)
    parts = chunks(data, mss)
    expected = [packets.tcp(*ips, part, seq=(seq + n * mss) % (1 << 32), options=TIMESTAMP,
                            ident=(0xfffe + n) % (1 << 16),
                            flags=packets.ACK | CWR * (n == 0)
                            | (packets.PSH | packets.FIN) * (n == len(parts) - 1))
                for n, part in enumerate(parts)]
    a.send_to(b, without_checksums(whole, ips, 16), ol_flags=Flag.TX_TCP_SEG | ip_flags(ips),
              l2_len=a.l2_len, l3_len=l3_len(ips), l4_len=32, tso_segsz=mss, prepare=True)
    a.send_to(b, follower := packets.udp(*ips, size=64))
    assert [m.packet for m in b.receive(len(parts) + 1)] == [*expected, follower]


def test_segmenting_faster_than_the_ring_is_back_pressure_and_not_loss(make_bed, datapath):
    bed = make_bed()
    a, b = bed.port("h1", tx_offloads=ALL), bed.port("h2", rx_descriptors=2048)
    a.send_to(b, packets.udp(*V4))
    b.receive()
    frames = [a.frame(b, packets.tcp(*V4, bytes(500), seq=500 * n)) for n in range(400)]
    mbuf = {"ol_flags": Flag.TX_TCP_SEG | ip_flags(V4), "tso_segsz": 125}
    bed.lab.set("h1", hold_sends=1)
    taken = a.offer(*frames, **mbuf)
    assert taken < 200 and a.offer(*frames[taken:], **mbuf) == 0
    bed.lab.set("h1", hold_sends=0)
    a.send(*frames[taken:], **mbuf)
    assert [int.from_bytes(m.packet[24:28], "big") for m in b.receive(1600)] == list(
        range(0, 200000, 125))


@VERSIONS
def test_udp_is_cut_into_datagrams(ports, ips):
    a, b = ports
    data = packets.pattern(10000)
    a.send_to(b, packets.udp(*ips, data), ol_flags=Flag.TX_UDP_SEG | ip_flags(ips), tso_segsz=1200)
    got = [packets.parse_ip(m.packet) for m in b.receive(9)]
    assert [ip.body[8:] for ip in got] == chunks(data, 1200)
    assert all(ip.checksum_ok() and int.from_bytes(ip.body[4:6], "big") == len(ip.body)
               for ip in got)


def test_prepare_and_burst_refuse_what_cannot_be_done(bed, datapath):
    a, b = bed.port("h1", tx_offloads=ALL), bed.port("h2", tx_offloads=CHECKSUMS)
    tcp = packets.tcp(*V4, bytes(3000))
    wrong = [(packets.udp(*V4), {"ol_flags": Flag.TX_TCP_CKSUM}),
             (packets.udp(*V6), {"ol_flags": Flag.TX_IP_CKSUM}),
             (packets.ip(*V4, packets.TCP, bytes(10)), {"ol_flags": Flag.TX_TCP_CKSUM}),
             (tcp, {"ol_flags": Flag.TX_TCP_SEG, "tso_segsz": 0})]
    for packet, mbuf in wrong:
        with pytest.raises(OSError) as refusal:
            a.send_to(b, packet, prepare=True, **mbuf)
        assert refusal.value.errno == errno.EINVAL
        a.send_to(b, packet, **mbuf)
    a.send_to(b, tcp, ol_flags=Flag.TX_TCP_SEG, tso_segsz=2005)
    counts = a.xstats()
    assert (counts["tx_drop_bad_offload"], counts["tx_drop_oversize"]) == (len(wrong), 1)
    with pytest.raises(OSError) as refusal:
        b.send_to(a, tcp, ol_flags=Flag.TX_TCP_SEG, tso_segsz=1000, prepare=True)
    assert refusal.value.errno == errno.ENOTSUP


@VERSIONS
@pytest.mark.parametrize("limit, runs", [(65535, [20]), (9000, [8, 8, 4])])
def test_lro_merges_up_to_its_limit_and_tso_restores_the_segments(bed, datapath, framing, ips,
                                                                  limit, runs):
    a = bed.port("h1")
    b = bed.port("h2", rx_offloads=RxOffload.TCP_LRO, max_lro_pkt_size=limit, tx_offloads=ALL)
    a.send_to(b, packets.udp(*ips))
    b.receive()
    segments = [packets.tcp(*ips, packets.pattern(1000, n), seq=1000 * n, ident=n)
                for n in range(20)]
    a.send_to(b, *segments)
    wait_for(lambda: b.result("rx_queue_count", queue=0) == 20, "the segments")
    merged = b.poll(32, 0)
    assert [len(m.segments) for m in merged] == runs
    for m in merged:
        assert m.ol_flags & Flag.RX_LRO and m.tso_segsz == 1000 and len(m.data) <= limit
        assert packets.parse_ip(m.packet).checksum_ok()
        b.send_to(m.source, m.packet, ol_flags=Flag.TX_TCP_SEG | ip_flags(ips), tso_segsz=1000)
    assert [m.packet for m in a.receive(20)] == segments


def test_lro_keeps_senders_apart_whose_addresses_and_ports_are_equal(bed, datapath, framing):
    senders = [bed.port("h1"), bed.port("h3")]
    b = bed.port("h2", rx_offloads=RxOffload.TCP_LRO, max_lro_pkt_size=65535)
    for n in range(4):
        senders[n % 2].send_to(b, packets.tcp(*V4, bytes(100), seq=100 * n, ident=n))
        wait_for(lambda: b.result("rx_queue_count", queue=0) == n + 1, "the segment")
    assert [len(m.segments) for m in b.poll(32, 0)] == [1, 1, 1, 1]
