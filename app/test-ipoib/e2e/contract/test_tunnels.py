# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The checksums of a packet in a tunnel. VPP asks for them on any port that has plain ones."""

import errno

import pytest

from harness import packets
from harness.port import Flag, TxOffload

OFFLOADS = (TxOffload.IPV4_CKSUM | TxOffload.UDP_CKSUM | TxOffload.TCP_CKSUM | TxOffload.TCP_TSO |
            TxOffload.OUTER_IPV4_CKSUM | TxOffload.MULTI_SEGS)
V4, V6 = ("10.0.0.1", "10.0.0.2"), ("fd00::1", "fd00::2")


def spoil(packet, *offsets):
    for offset in offsets:
        packet = packet[:offset] + b"\xde\xad" + packet[offset + 2:]
    return packet


def tunnelled(port, kind, outer, inner, protocol, size):
    """A packet, the same with wrong checksums, and what its mbuf says."""
    outer_len, inner_len = (20 if ips == V4 else 40 for ips in (outer, inner))
    payload = getattr(packets, protocol)(*inner, packets.pattern(size))
    if kind == "vxlan":
        shim = bytes([8, 0, 0, 0, 0, 0, 7, 0]) + packets.ether(port.mac, port.mac, payload)
        shim = bytes.fromhex("c00012b5") + (8 + len(shim)).to_bytes(2, "big") + bytes(2) + shim
        good, flags = packets.ip(*outer, 17, shim), Flag.TX_TUNNEL_VXLAN
    else:
        good, flags = packets.ip(*outer, 4 if inner == V4 else 41, payload), Flag.TX_TUNNEL_IPIP
    start = len(good) - len(payload)
    bad = spoil(good, start + inner_len + (16 if protocol == "tcp" else 6),
                *[start + 10] * (inner == V4), *[10] * (outer == V4))
    flags |= Flag.TX_TCP_CKSUM if protocol == "tcp" else Flag.TX_UDP_CKSUM
    flags |= Flag.TX_IPV4 | Flag.TX_IP_CKSUM if inner == V4 else Flag.TX_IPV6
    flags |= Flag.TX_OUTER_IPV4 | Flag.TX_OUTER_IP_CKSUM if outer == V4 else Flag.TX_OUTER_IPV6
    return good, bad, {"ol_flags": flags, "outer_l2_len": port.l2_len, "outer_l3_len": outer_len,
                       "l2_len": start - outer_len, "l3_len": inner_len}


def test_inner_and_outer_checksums_are_filled_in(bed, datapath, framing):
    a, b = bed.port("h1", tx_offloads=OFFLOADS), bed.port("h2")
    for case in [(kind, outer, inner, protocol, size) for kind in ("vxlan", "ipip")
                 for outer in (V4, V6) for inner in (V4, V6)
                 for protocol, size in (("tcp", 1201), ("udp", 3))]:
        good, bad, mbuf = tunnelled(a, *case)
        frame = a.frame(b, bad)
        a.send(frame, [frame[:75], frame[75:]], prepare=True, **mbuf)
        assert [each.packet for each in b.receive(2)] == [good, good], case


def test_either_layer_alone(bed):
    a, b = bed.port("h1", tx_offloads=OFFLOADS), bed.port("h2")
    good, bad, mbuf = tunnelled(a, "vxlan", V4, V4, "tcp", 500)
    a.send_to(b, bad, **{**mbuf, "ol_flags": Flag.TX_OUTER_IPV4 | Flag.TX_OUTER_IP_CKSUM})
    # rte_mbuf_core.h also lets l2_len cover all that lies before the inner packet.
    a.send_to(b, bad, ol_flags=Flag.TX_IPV4 | Flag.TX_IP_CKSUM | Flag.TX_TCP_CKSUM, l2_len=64)
    assert [frame.packet for frame in b.receive(2)] == [good[:20] + bad[20:], bad[:20] + good[20:]]


def test_in_a_packet_that_is_fragmented(bed):
    a = bed.port("h1", mode="connected", mtu=9000, tx_offloads=OFFLOADS)
    b = bed.port("h2")
    good, bad, mbuf = tunnelled(a, "vxlan", V4, V4, "tcp", 3000)
    a.send_to(b, bad[:6] + bytes(2) + bad[8:], **mbuf)
    parts = [frame.packet for frame in b.receive(2)]
    assert b"".join(part[20:] for part in parts) == good[20:]
    assert [packets.checksum(part[:20]) for part in parts] == [0, 0]


def test_what_cannot_be_served_is_refused_or_counted(bed):
    a, b = bed.port("h1", tx_offloads=OFFLOADS), bed.port("h2")
    good, bad, mbuf = tunnelled(a, "vxlan", V6, V4, "tcp", 500)
    flags = mbuf["ol_flags"]
    cases = [({"ol_flags": flags | Flag.TX_TCP_SEG, "tso_segsz": 100}, errno.ENOTSUP),
             ({"ol_flags": flags | Flag.TX_OUTER_IP_CKSUM}, errno.EINVAL),
             ({"ol_flags": flags | Flag.TX_UDP_CKSUM}, errno.EINVAL)]
    cases += [(lengths, errno.EINVAL) for lengths in (
        {"l2_len": 31}, {"outer_l3_len": 511}, {"outer_l2_len": 0, "outer_l3_len": 0, "l2_len": 0})]
    for change, refusal in cases:
        with pytest.raises(OSError) as error:
            a.send_to(b, bad, prepare=True, **{**mbuf, **change})
        assert error.value.errno == refusal, change
        a.send_to(b, bad, **{**mbuf, **change})
    a.send_to(b, bad, **mbuf)
    assert b.receive()[0].packet == good
    assert a.xstats()["tx_drop_bad_offload"] == len(cases)
