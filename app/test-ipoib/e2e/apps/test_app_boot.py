# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Network boot: the forms in which DHCP clients name themselves, and many that ask at once."""

import struct
from dataclasses import dataclass, replace

import pytest

from harness import apps, packets
from harness.lab import MULTICAST_QPN, Packet
from harness.remote import BROADCAST, Wire

REQUEST, REPLY = 1, 2
ETHERNET, INFINIBAND = 1, 32
XID = 0x1234
MOST_EXCHANGES = 8192
WINDOW = 128
MELLANOX_ID = bytes.fromhex("ff000000000002000002c900")
SYSTEMD_ID = bytes.fromhex("ff0000000100020000ab11")


@dataclass(frozen=True)
class Message:
    htype: int
    chaddr: bytes = b""
    identifier: bytes = b""
    xid: int = XID
    flags: int = 0x8000
    op: int = REQUEST
    offered: str = "0.0.0.0"

    def packet(self):
        fixed = struct.pack(">4BIHH4x4s8x16s192xI", self.op, self.htype, len(self.chaddr), 0,
                            self.xid, 0, self.flags, packets.ip_bytes(self.offered), self.chaddr,
                            0x63825363)
        option = bytes([61, len(self.identifier)]) + self.identifier if self.identifier else b""
        data = (fixed + bytes([53, 1, self.op]) + option + b"\xff").ljust(300, b"\0")
        if self.op == REQUEST:
            return packets.udp("0.0.0.0", BROADCAST, data, sport=68, dport=67)
        return packets.udp("10.0.0.1", BROADCAST, data, sport=67, dport=68)

    def offer(self, address):
        """As dnsmasq makes it, without the identifier."""
        return replace(self, op=REPLY, identifier=b"", offered=address)


def parse(packet):
    """Finds an identifier only where Message puts it."""
    data = packets.parse_ip(packet).body[8:]
    op, htype, hlen, xid, flags, offered = struct.unpack_from(">3BxI2xH4x4s", data)
    identifier = data[245:245 + data[244]] if data[243] == 61 else b""
    return Message(htype, data[28:28 + hlen], identifier, xid, flags, op, packets.ip_text(offered))


def next_on_wire(wire, op):
    while True:
        sent = wire.receive()
        if sent.payload[:2] == b"\x08\0" and sent.payload[13] == packets.UDP and \
                sent.payload[32] == op:
            return sent, parse(sent.payload[4:])


def mac(number):
    return b"\2\0" + number.to_bytes(4, "big")


def guid(number):
    return b"\0\2\xc9\3" + number.to_bytes(4, "big")


def address(number):
    return f"10.0.{1 + number // 256}.{number % 256}"


CLIENTS = {
    "iPXE": lambda n: Message(ETHERNET, mac(n), b"\1" + mac(n)),
    "FlexBoot": lambda n: Message(INFINIBAND, mac(n), MELLANOX_ID + guid(n)),
    "gPXE": lambda n: Message(INFINIBAND, guid(n), b"\x20" + bytes(12) + guid(n)),
    "EDK II": lambda n: Message(ETHERNET, mac(n)),
    "EDK II with the system's GUID": lambda n: Message(INFINIBAND, bytes(8) + guid(n)),
    "a ROM that asks for no broadcast": lambda n: Message(ETHERNET, mac(n), flags=0),
    "dhclient": lambda n: Message(INFINIBAND, b"", MELLANOX_ID + guid(n)),
    "systemd-networkd": lambda n: Message(INFINIBAND, b"", SYSTEMD_ID + guid(n)),
}


def reservation(client, number):
    key = (f"{client.htype:02x}-{client.chaddr.hex(':')}" if client.chaddr
           else f"id:{client.identifier.hex(':')}")
    return f"--dhcp-host={key},{address(number)}"


def assert_is_for(node, client, number, sent, reply):
    """A client without a hardware address would take any reply that reaches it."""
    assert reply == replace(client.offer(address(number)), flags=0x8000)
    if client.chaddr:
        assert sent.dqpn == MULTICAST_QPN
    else:
        assert (sent.dlid, sent.dqpn) == (node.lid, node.qpn)


def test_each_form_of_client_gets_its_reservation_in_its_own_form(bed):
    clients = [make(number + 1) for number, make in enumerate(CLIENTS.values())]
    with Wire(bed) as wire:
        wire.mlid(BROADCAST)
        server = bed.stack(bed.port("h1"), "10.0.0.1/16")
        with apps.dnsmasq(server, "--dhcp-range=10.0.0.50,10.0.0.60,255.255.0.0",
                          *map(reservation, clients, range(len(clients)))):
            for number, client in enumerate(clients):
                wire.node(number).send(BROADCAST, client.packet())
                assert_is_for(wire.node(number), client, number, *next_on_wire(wire, REPLY))


def windows(count):
    return (range(first, first + WINDOW) for first in range(0, count, WINDOW))


@pytest.mark.parametrize("count", [1024, pytest.param(MOST_EXCHANGES, marks=pytest.mark.full)])
def test_cluster_that_boots_with_one_transaction_id_gets_its_own_replies(bed, count):
    """The server answers only when all have asked. Every other client follows RFC 4390."""
    makers = [make for other in CLIENTS.values() for make in (other, CLIENTS["dhclient"])]
    clients = [makers[number % len(makers)](number + 1) for number in range(count)]
    with Wire(bed) as wire:
        server, requests = bed.port("h1"), []
        mlid, mgid = wire.mlid(BROADCAST), packets.mgid(BROADCAST, wire.pkey)
        for window in windows(count):
            wire.forger.send_all(
                Packet(mlid, MULTICAST_QPN, packets.ipoib(clients[number].packet()), node.lid,
                       node.qpn, sgid=node.gid, dgid=mgid, pkey=wire.pkey)
                for number, node in zip(window, map(wire.node, window)))
            requests += [parse(frame.packet) for frame in server.receive(WINDOW)]
        numbers = {address(number): number for number in range(count)}
        for window in windows(count):
            server.send_to(BROADCAST, *(requests[n].offer(address(n)).packet() for n in window))
            for _ in window:
                sent, reply = next_on_wire(wire, REPLY)
                number = numbers.pop(reply.offered)
                assert_is_for(wire.node(number), clients[number], number, sent, reply)


@pytest.mark.parametrize("count", [512, pytest.param(MOST_EXCHANGES // 2, marks=pytest.mark.full)])
def test_guests_that_boot_with_one_transaction_id_get_their_own_replies(bed, count):
    guests = [Message(ETHERNET, mac(number + 1)) for number in range(count)]
    with Wire(bed) as wire:
        wire.mlid(BROADCAST)
        bridge, requests = bed.port("h1"), []
        bridge.call("promiscuous_enable")
        for window in windows(count):
            bridge.send(*(packets.ether(packets.BROADCAST_MAC, guests[n].chaddr, guests[n].packet())
                          for n in window))
            requests += [next_on_wire(wire, REQUEST)[1] for _ in window]
            # The port's own broadcasts come back, and would fill its ring.
            assert bridge.drain() == []
        assert {(request.htype, request.chaddr) for request in requests} == {(INFINIBAND, b"")}
        for window in windows(count):
            wire.node().send(BROADCAST, *(requests[n].offer(address(n)).packet() for n in window))
            assert [parse(frame.packet) for frame in bridge.receive(WINDOW)] == [
                guests[n].offer(address(n)) for n in window]


def test_guest_gets_the_reply_of_a_server_behind_another_port(bed):
    bridge, server = bed.port("h1"), bed.port("h2")
    bridge.call("promiscuous_enable")
    guest = Message(ETHERNET, mac(1))
    bridge.send(packets.ether(packets.BROADCAST_MAC, guest.chaddr, guest.packet()))
    server.send_to(BROADCAST, parse(server.receive()[0].packet).offer(address(0)).packet())
    [frame] = bridge.receive()
    assert frame.destination == packets.BROADCAST_MAC
    assert parse(frame.packet) == guest.offer(address(0))
