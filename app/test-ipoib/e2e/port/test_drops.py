# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""A bad packet from either side is counted under its reason and dropped, and the port lives."""

import random

import pytest

from harness import packets
from harness.port import Flag, TxOffload
from harness.remote import BROADCAST

V4, V6 = ("10.0.0.2", "10.0.0.1"), ("fd00::2", "fd00::1")
GOOD = packets.udp(*V4, b"good")
UDP4, UDP6 = packets.udp(*V4, size=100), packets.udp(*V6, size=100)

# (EtherType, packet)
BAD_IP = [(packets.IPV4, b""), (packets.IPV4, UDP4[:19]), (packets.IPV4, UDP4[:99]),
          (packets.IPV4, UDP6), (packets.IPV4, b"\x44" + UDP4[1:]),
          (packets.IPV4, UDP4[:2] + b"\0\x13" + UDP4[4:]), (packets.IPV6, UDP6[:39]),
          (packets.IPV6, UDP6[:99]), (packets.IPV6, UDP4)]


def bad_neighbour_messages(own, foreign):
    arp = packets.arp(1, own, *V4)
    solicitation = bytes(4) + packets.ip_bytes(V6[1])
    return [(packets.ARP, arp[:7]), (packets.ARP, arp[:-1]),
            (packets.ARP, packets.arp(1, foreign, *V4))] + [
        (packets.IPV6, packets.icmp(*V6, packets.NS, rest, ttl=255))
        for rest in (solicitation[:12], solicitation + b"\1\0" + bytes(6),
                     solicitation + b"\1\x09" + bytes(6))]


def drops(port):
    return {name: value for name, value in port.xstats().nonzero().items() if "_drop_" in name}


@pytest.fixture
def ends(bed, wire, datapath, framing):
    """A port and a node that know each other, so that packets meet the fast path."""
    port, node = bed.port("h1"), wire.node()
    port.peer_add(node.address)
    port.send_to(node.address, GOOD)
    assert node.receive() == GOOD
    return port, node


def test_malformed_packets_from_the_wire(ends):
    port, node = ends
    cases = BAD_IP + ([] if port.native else bad_neighbour_messages(node.address, port.mac))
    payloads = [b"", b"\x08", b"\x08\0\0", *(packets.ipoib(body, kind) for kind, body in cases)]
    for count, payload in enumerate(payloads, 1):
        node.send_raw(port, payload, packets.ipoib(GOOD))
        assert port.receive()[0].packet == GOOD, payload
        assert drops(port) == {"rx_drop_malformed": count}, payload
    assert port.stats()["ierrors"] == len(payloads)


def test_malformed_frames_from_the_application(ends):
    port, node = ends
    cases = BAD_IP + ([] if port.native else bad_neighbour_messages(port.mac, node.address))
    good = port.frame(node.address, GOOD)
    frames = [b"", good[:1], good[:port.l2_len - 1],
              *(port.frame(node.address, body, kind) for kind, body in cases)]
    for count, frame in enumerate(frames, 1):
        port.send(frame, good)
        assert node.receive() == GOOD, frame
        assert drops(port) == {"tx_drop_malformed": count}, frame
    assert port.stats()["oerrors"] == len(frames)


def test_the_reserved_field_is_ignored(ends):
    port, node = ends
    node.send_raw(port, b"\x08\0\xde\xad" + GOOD)
    assert port.receive()[0].packet == GOOD


def test_ethertypes_that_ipoib_does_not_carry_are_not_sent(bed, wire, datapath):
    port, node = bed.port("h1"), wire.node()
    port.send(port.frame(packets.mac("01:80:c2:00:00:0e"), bytes(50), 0x88cc),
              port.frame(node.address, b"\0\1\x08\0" + GOOD, 0x8100),
              port.frame(node.address, GOOD))
    assert node.receive() == GOOD
    assert drops(port) == {"tx_drop_unsupported": 2}


def test_packets_above_the_mtu_are_dropped_both_ways(ends):
    port, node = ends
    port.set_mtu(1500)
    fits, large = packets.udp(*V4, size=1500), packets.udp(*V4, size=1501)
    # Any node can send up to the adapter's MTU, whatever the partition's is.
    node.send(port, large, packets.udp(*V4, size=2045), packets.udp(*V4, size=4092), fits)
    assert port.receive()[0].packet == fits
    assert packets.too_big_mtu(node.receive()) == 1500
    port.send_to(node.address, large, packets.udp(*V4, size=9000), fits)
    while packets.too_big_mtu(came := node.receive()):
        pass
    assert came == fits
    assert drops(port) == {"rx_drop_oversize": 3, "tx_drop_oversize": 2}
    assert port.xstats()["qp_recoveries"] == 0


def test_an_impossible_offload_request(bed, wire, datapath, framing):
    port, node = bed.port("h1", tx_offloads=TxOffload.TCP_TSO), wire.node()
    port.send_to(node.address, UDP4, ol_flags=Flag.TX_TCP_SEG | Flag.TX_IPV4, tso_segsz=0)
    port.send_to(node.address, GOOD)
    assert node.receive() == GOOD
    assert drops(port) == {"tx_drop_bad_offload": 1}


def test_a_peer_that_the_sa_does_not_know(ends):
    port, node = ends
    nobody = packets.link_address(0x48, packets.ip_bytes("fe80::dead"))
    port.send_to(nobody, UDP4, UDP6)
    port.send_to(node.address, GOOD)
    assert node.receive() == GOOD
    port.wait_xstat("tx_drop_unresolved", 2)
    assert port.xstats()["path_failures"] >= 1


def mutations(seeds, count):
    rng = random.Random(1)
    for _ in range(count):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randrange(4)):
            data[rng.randrange(len(data))] = rng.choice((0, 1, 0xff, rng.randrange(256)))
        yield bytes(data[:rng.choice((None, None, rng.randrange(len(data))))])


def seeds(own):
    return [UDP4, UDP6, packets.arp(1, own, *V4), packets.arp(2, own, *V4, own),
            packets.solicitation(own, *V6), packets.advertisement(own, *V6),
            packets.udp("0.0.0.0", BROADCAST, b"\1\1\6" + bytes(233) + b"c\x82Sc\x35\1\1\xff",
                        sport=68, dport=67)]


def test_every_damaged_packet_from_the_wire_is_delivered_or_counted(ends):
    port, node = ends
    damaged = list(mutations([packets.ipoib(seed) for seed in seeds(node.address)], 1000))
    for start in range(0, len(damaged), 200):
        node.send_raw(port, *damaged[start:start + 200], packets.ipoib(GOOD))
        port.expect(lambda frame: frame.packet == GOOD)
    assert port.stats()["ipackets"] + sum(drops(port).values()) == len(damaged) + 5


def test_every_damaged_frame_from_the_application_is_sent_or_counted(ends):
    port, node = ends
    header = port.frame(node.address, GOOD)[:port.l2_len - (4 if port.native else 2)]
    wrap = packets.ipoib if port.native else lambda packet: packets.ether(b"", b"", packet)
    damaged = list(mutations([wrap(seed) for seed in seeds(port.own)], 1000))
    port.send(*(header + body for body in damaged), port.frame(node.address, GOOD))
    sent = 0
    while node.wire.receive().payload[4:] != GOOD:
        sent += 1
    assert sent + sum(drops(port).values()) == len(damaged)
    assert 100 < sent < 900
