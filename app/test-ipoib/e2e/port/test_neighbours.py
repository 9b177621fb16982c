# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""ARP and neighbour discovery, seen from the application and from the wire."""

import errno

import pytest

from harness import packets
from harness.lab import Packet
from harness.port import bond
from harness.remote import BROADCAST

OURS, THEIRS, OURS6, THEIRS6 = "10.0.0.1", "10.0.0.2", "fd00::1", "fd00::2"
MARKER = packets.udp("10.9.9.9", BROADCAST, b"marker")


@pytest.fixture
def port(bed, datapath):
    return bed.port("h1", l2="ether")


def test_our_arp_request_and_its_answer(port, wire):
    node = wire.node()
    port.send(port.frame(BROADCAST, packets.arp(1, port.mac, OURS, THEIRS)).ljust(60, b"\0"))
    request = wire.receive()
    assert (request.dgid, request.dqpn) == (packets.mgid(), 0xffffff)
    assert request.payload == packets.ipoib(packets.arp(1, port.address, OURS, THEIRS))

    node.send(port, packets.arp(2, node.address, THEIRS, OURS, port.address))
    [reply] = port.receive()
    assert reply.data.rstrip(b"\0") == packets.ether(
        port.mac, reply.source, packets.arp(2, reply.source, THEIRS, OURS, port.mac))
    assert port.peer_address(reply.source) == node.address
    assert reply.source[0] & 3 == 2, "a peer's MAC is unicast and locally administered"


def test_their_arp_request_and_our_answer(port, wire):
    node = wire.node()
    node.send(BROADCAST, packets.arp(1, node.address, THEIRS, OURS))
    [request] = port.receive()
    assert request.destination == packets.BROADCAST_MAC
    assert packets.parse_arp(request.packet) == packets.Arp(1, request.source, THEIRS, bytes(6),
                                                            OURS)
    port.send_to(request.source, packets.arp(2, port.mac, OURS, THEIRS, request.source))
    assert node.receive() == packets.arp(2, port.address, OURS, THEIRS, node.address)
    node.send(port, packets.udp(THEIRS, OURS))
    assert port.receive()[0].source == request.source


def test_our_solicitation_and_its_answer(bed, port, wire):
    node, group = wire.node(), packets.solicited_node(THEIRS6)
    bed.port("h2").join(group)
    port.send_to(group, packets.solicitation(port.mac, OURS6, THEIRS6))
    request = wire.receive()
    assert request.dgid == packets.mgid(group)
    assert request.payload == packets.ipoib(packets.solicitation(port.address, OURS6, THEIRS6))

    node.send(port, packets.advertisement(node.address, THEIRS6, OURS6))
    [reply] = port.receive()
    assert reply.packet == packets.advertisement(reply.source, THEIRS6, OURS6)


def test_their_solicitation_and_our_answer(port, wire):
    node, group = wire.node(), packets.solicited_node(OURS6)
    port.join(group)
    node.send(group, packets.solicitation(node.address, THEIRS6, OURS6))
    [request] = port.receive()
    assert request.destination == packets.group_mac(group)
    assert request.packet == packets.solicitation(request.source, THEIRS6, OURS6)
    port.send_to(request.source, packets.advertisement(port.mac, OURS6, THEIRS6))
    assert node.receive() == packets.advertisement(port.address, OURS6, THEIRS6)


def router_message(kind, src, dst, address):
    fixed = {packets.RS: bytes(4), packets.RA: b"\x40\0\0\x1e" + bytes(8),
             packets.REDIRECT: bytes(4) + packets.ip_bytes(src) + packets.ip_bytes("fd01::9")}
    mtu = b"\5\1\0\0\0\0\x05\xdc"
    option = packets.nd_option(2 if kind == packets.REDIRECT else 1, address)
    return packets.icmp(src, dst, kind, fixed[kind] + option + mtu, ttl=255)


@pytest.mark.parametrize("kind", [packets.RS, packets.RA, packets.REDIRECT])
def test_router_messages_are_translated_in_mbufs_without_tailroom(port, wire, kind):
    node = wire.node()
    mac = port.peer_add(node.address)
    port.send_to(mac, router_message(kind, "fe80::1", "fe80::2", port.mac), headroom=65535)
    assert node.receive() == router_message(kind, "fe80::1", "fe80::2", port.address)
    node.send(port, router_message(kind, "fe80::2", "fe80::1", node.address))
    assert port.receive()[0].packet == router_message(kind, "fe80::2", "fe80::1", mac)


def test_native_frames_are_not_translated(bed, wire, datapath):
    port, node = bed.port("h1", l2="native"), wire.node()
    for build in (lambda a, b: packets.arp(2, a, OURS, THEIRS, b),
                  lambda a, _: packets.advertisement(a, OURS6, THEIRS6)):
        node.send(port, build(node.address, port.address))
        [got] = port.receive()
        assert (got.source, got.packet) == (node.address, build(node.address, port.address))
        port.send_to(got.source, build(port.address, node.address))
        assert node.receive() == build(port.address, node.address)


def test_a_peer_has_one_mac_on_every_port_and_shares_it_with_nobody(bed, wire):
    a, b = bed.port("h1"), bed.port("h2")
    addresses = [wire.node(number, qpn).address for number in range(10) for qpn in (0x48, 0x49)]
    macs = [a.peer_add(address) for address in addresses]
    assert len(set(macs)) == len(addresses)
    assert [b.peer_add(address) for address in reversed(addresses)] == macs[::-1]
    assert a.peer_mac(b"\x80" + addresses[0][1:]) == macs[0], "flags are no part of an identity"


def test_a_removed_peer_is_unknown(bed, wire):
    port, node = bed.port("h1"), wire.node()
    mac = port.peer_add(node.address)
    port.call("peer_remove", addr=node.address)
    for call in (lambda: port.peer_address(mac), lambda: port.peer_mac(node.address),
                 lambda: port.call("peer_remove", addr=node.address)):
        with pytest.raises(OSError) as error:
            call()
        assert error.value.errno == errno.ENOENT
    with pytest.raises(OSError) as error:
        port.peer_add(packets.group_address())
    assert error.value.errno == errno.EINVAL


def test_unicast_to_an_unknown_mac_is_not_flooded(port, wire):
    port.send_to(packets.mac("02:00:00:00:00:99"), packets.udp(OURS, THEIRS))
    port.send_to(BROADCAST, MARKER)
    assert wire.receive().payload[4:] == MARKER
    assert port.xstats()["tx_drop_unknown_destination"] == 1


def test_frames_of_a_peer_are_not_sent_back_onto_the_subnet(port, wire):
    node = wire.node()
    port.join("ff02::1")
    node.send(BROADCAST, packets.arp(1, node.address, THEIRS, "10.0.0.3"),
              packets.udp(THEIRS, BROADCAST))
    node.send("ff02::1", packets.advertisement(node.address, THEIRS6, "ff02::1", 0x20))
    node.send(port, packets.arp(2, node.address, THEIRS, OURS, port.address))
    frames = [frame.data for frame in port.receive(4)]
    wire.forger.drain()
    swapped = [frame[6:12] + frame[:6] + frame[12:] for frame in frames]
    # The mac forwarding mode rewrites the Ethernet header, and leaves ARP and ND as they are.
    rewritten = [frame[:6] + port.mac + frame[12:] for frame in (frames[0], frames[2])]
    port.send(*frames, swapped[0], swapped[2], swapped[3], *rewritten)
    port.send_to(BROADCAST, MARKER)
    assert wire.receive().payload[4:] == MARKER
    assert port.stats()["oerrors"] == 9
    assert port.xstats()["tx_drop_reflected"] >= 6
    assert port.xstats()["hosts"] == 0


def test_forwarded_nd_without_a_link_address_does_not_make_its_sender_ours(bed, wire):
    port, node = bed.port("h1", ip="2001:db8::1"), wire.node()
    theirs, nowhere = "2001:db8::2", packets.mac("02:00:00:00:00:00")
    node.send(port, packets.advertisement(node.address, theirs, "2001:db8::1"))
    port.peer_address(port.receive()[0].source)
    bare = packets.icmp(theirs, "2001:db8::1", packets.NA,
                        b"\x40\0\0\0" + packets.ip_bytes(theirs), ttl=255)
    port.send_to(nowhere, bare)
    port.wait_xstat("tx_drop_reflected")
    port.send_to(nowhere, packet := packets.udp("2001:db8::1", theirs))
    while wire.receive().payload != packets.ipoib(packet):
        pass
    assert port.xstats()["hosts"] == 1


def test_the_driver_speaks_for_a_router_as_a_router(bed):
    """Without the flag, peers would drop their default route."""
    def flags_from(port):
        return peer.expect(lambda m: m.ether_type == packets.IPV6 and m.packet[40] == packets.NA
                           and m.source == port.address).packet[44]

    router, spare = bed.plug("h1", ip="fe80::1", mac="02:00:00:00:dd:01"), bed.plug("h1")
    bond(router, spare)
    for member in router, spare:
        member.setup().start()
    peer = bed.port("h2", l2="native")
    sink = router.sink()
    for kind, flags in ((packets.RA, 0xe0), (packets.RS, 0x60), (packets.RA, 0xe0)):
        router.send_to("ff02::1", router_message(kind, "fe80::1", "ff02::1", router.mac))
        peer.send_to(router, packets.solicitation(peer.address, "fe80::2", "fe80::1", "fe80::1"))
        assert flags_from(router) == flags
    sink.stop()
    spare.set_mac(router.mac)
    assert flags_from(spare) == 0xa0


def test_a_whole_cluster_that_asks_at_once_is_answered(bed, wire):
    port, nodes = bed.port("h1", ip="10.9.0.1"), [wire.node(number) for number in range(400)]
    info = port.ipoib()
    wire.forger.drain()
    wire.forger.send_all(
        Packet(info.lid, packets.qpn_of(info.addr),
               packets.ipoib(packets.arp(1, node.address, node.ip, "10.9.0.1")), node.lid, node.qpn,
               sgid=node.gid, dgid=packets.gid_of(info.addr), pkey=wire.pkey) for node in nodes)
    port.sink()
    waiting = {node.lid for node in nodes}
    while waiting:
        waiting.discard(wire.receive().dlid)
    assert port.stats()["oerrors"] == 0
