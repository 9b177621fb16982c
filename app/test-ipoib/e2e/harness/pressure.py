# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Floods and scans that fill a port's tables."""

from typing import Iterable, Sequence

from . import packets
from .lab import FORGED_LIDS, Forger, Packet, forged_gid
from .port import Port
from .wait import wait_for

BATCH = 500
FLOODER = FORGED_LIDS[-1]


def ip_of(number: int) -> str:
    return f"10.{1 + (number >> 16)}.{number >> 8 & 0xff}.{number & 0xff}"


def request_from(lid: int, target: str, tag: int = 0) -> tuple[int, bytes]:
    """An ARP request of the node at LID. Each TAG makes up another link address."""
    return lid, packets.arp(1, packets.link_address(0x48, forged_gid(lid, tag)), ip_of(lid), target)


def inject(forger: Forger, port: Port, sent: Sequence[tuple[int, bytes]]) -> None:
    """Returns once the port, which must be polled, has taken each packet from its LID."""
    def taken() -> int:
        counts = port.xstats()
        return counts["rx_good_packets"] + counts["rx_missed_errors"] + counts["rx_answered"]
    info = port.ipoib()
    for at in range(0, len(sent), BATCH):
        batch = sent[at:at + BATCH]
        goal = taken() + len(batch)
        forger.send_all(Packet(info.lid, packets.qpn_of(info.addr), packets.ipoib(packet), lid,
                               pkey=info.pkey) for lid, packet in batch)
        wait_for(lambda: taken() >= goal, "the batch")
        forger.drain()


def send_all(port: Port, frames: Sequence[bytes]) -> None:
    for at in range(0, len(frames), 100):
        port.send(*frames[at:at + 100])


def scan(port: Port, numbers: Iterable[int]) -> None:
    """Solicits IPv6 addresses that nobody has, each in a group of its own."""
    targets = [f"fd77::{1 + (number >> 16):x}:{number & 0xffff:x}" for number in numbers]
    send_all(port, [port.frame(packets.solicited_node(target),
                               packets.solicitation(port.own, "fd77::1", target))
                    for target in targets])


def announcement(mac: bytes, address: str) -> bytes:
    """The frame with which a bridged host announces itself."""
    return packets.ether(packets.BROADCAST_MAC, mac, packets.arp(1, mac, address, address))


def announce_hosts(port: Port, numbers: Iterable[int]) -> None:
    send_all(port, [announcement(b"\2\0" + (1 << 24 | number).to_bytes(4, "big"),
                                 ip_of(1 << 20 | number)) for number in numbers])


def answers(asker: Port, address: str, own_address: str = "10.0.0.3") -> bool:
    """Whether one ARP request for ADDRESS, or an earlier one, is answered in a moment."""
    asker.send_to("255.255.255.255", packets.arp(1, asker.own, own_address, address))
    return any(arp.op == 2 and arp.sender_ip == address
               for arp in (packets.parse_arp(m.packet) for m in asker.poll(1024, 0.02)
                           if m.ether_type == packets.ARP))
