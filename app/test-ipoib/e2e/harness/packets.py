# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Builds and parses packets, in both framings. Written from the RFCs, apart from the driver.

A packet starts at its ARP or IP header; a frame has a link header before that. A link address
is bytes: 6 for a MAC, 20 for IPoIB (flags, QPN, GID).
"""

import ipaddress
import socket
import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Optional

IPV4, ARP, IPV6 = 0x0800, 0x0806, 0x86dd
ICMP, IGMP, TCP, UDP, ICMP6 = 1, 2, 6, 17, 58
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
RS, RA, NS, NA, REDIRECT = range(133, 138)
ETHER_LEN, NATIVE_LEN = 14, 44
BROADCAST_MAC = b"\xff" * 6
FLAG_RC = 0x80
LINKTYPE_ETHERNET, LINKTYPE_IPOIB = 1, 242
# The partition of a port that a test does not put into one (see bed.py).
PKEY = (0x8001 if "vf" in os.environ.get("IPOIB_HOSTS", "").split(",")
        and "pkey=0xffff" not in os.environ.get("IPOIB_DEVARGS", "") else 0xffff)


def mac(text: str) -> bytes:
    return bytes.fromhex(text.replace(":", ""))


def ip_bytes(text: str) -> bytes:
    return socket.inet_pton(socket.AF_INET6 if ":" in text else socket.AF_INET, text)


def ip_text(packed: bytes) -> str:
    return str(ipaddress.ip_address(packed))


def link_address(qpn: int, gid: bytes, flags: int = 0) -> bytes:
    return bytes([flags]) + qpn.to_bytes(3, "big") + gid


def qpn_of(address: bytes) -> int:
    return int.from_bytes(address[1:4], "big")


def gid_of(address: bytes) -> bytes:
    return address[4:]


def mgid(group: str = "255.255.255.255", pkey: int = PKEY) -> bytes:
    """RFC 4391, section 4."""
    packed = ip_bytes(group)
    if len(packed) == 16:
        return struct.pack(">3H", 0xff12, 0x601b, pkey | 0x8000) + packed[6:]
    if packed != b"\xff" * 4:
        packed = bytes([packed[0] & 0x0f]) + packed[1:]
    return struct.pack(">3H", 0xff12, 0x401b, pkey | 0x8000) + bytes(6) + packed


def group_address(group: str = "255.255.255.255", pkey: int = PKEY) -> bytes:
    return link_address(0xffffff, mgid(group, pkey))


def group_mac(group: str) -> bytes:
    packed = ip_bytes(group)
    if len(packed) == 16:
        return b"\x33\x33" + packed[12:]
    if packed == b"\xff" * 4:
        return BROADCAST_MAC
    return b"\x01\x00\x5e" + bytes([packed[1] & 0x7f]) + packed[2:]


def solicited_node(address: str) -> str:
    return ip_text(ip_bytes("ff02::1:ff00:0")[:13] + ip_bytes(address)[13:])


def pattern(size: int, seed: int = 0) -> bytes:
    """Bytes in which a shift or a swap shows."""
    return (bytes((seed + n) % 251 for n in range(251)) * (size // 251 + 1))[:size]


def checksum(data: bytes) -> int:
    """0 for data that holds a right checksum."""
    total = int.from_bytes(data + bytes(len(data) % 2), "big")
    return -total % 0xffff if total else 0xffff


def toeplitz(key: bytes, data: bytes) -> int:
    bits, result = int.from_bytes(key, "big"), 0
    for n in range(8 * len(data)):
        if data[n // 8] & 0x80 >> n % 8:
            result ^= bits >> 8 * len(key) - 32 - n & 0xffffffff
    return result


def _pseudo_header(src: str, dst: str, protocol: int, size: int) -> bytes:
    if protocol in (ICMP, IGMP):
        return b""
    return ip_bytes(src) + ip_bytes(dst) + struct.pack(">II", size, protocol)


def _summed(src: str, dst: str, protocol: int, body: bytes, offset: int) -> bytes:
    value = checksum(_pseudo_header(src, dst, protocol, len(body)) + body)
    if protocol == UDP:
        value = value or 0xffff
    return body[:offset] + struct.pack(">H", value) + body[offset + 2:]


def ip(src: str, dst: str, protocol: int, body: bytes, *, ttl: int = 64, tos: int = 0,
       ident: int = 0, fragment: int = 0x4000, options: bytes = b"") -> bytes:
    """IPv4 or IPv6, as the addresses are. For IPv6, OPTIONS become a hop-by-hop header."""
    addresses = ip_bytes(src) + ip_bytes(dst)
    if ":" in src:
        if options:
            body = bytes([protocol, len(options) // 8]) + options + body
            protocol = 0
        return struct.pack(">IHBB", 6 << 28 | tos << 20, len(body), protocol,
                           ttl) + addresses + body
    size = 20 + len(options)
    header = struct.pack(">BBHHHBBH", 0x40 | size // 4, tos, size + len(body), ident, fragment,
                         ttl, protocol, 0) + addresses + options
    return header[:10] + struct.pack(">H", checksum(header)) + header[12:] + body


def udp(src: str, dst: str, data: bytes = b"", *, sport: int = 1024, dport: int = 9,
        size: Optional[int] = None, ttl: int = 64) -> bytes:
    """With SIZE, a pattern after DATA makes the IP packet that long."""
    if size is not None:
        data += pattern(size - (48 if ":" in src else 28) - len(data), size)
    body = struct.pack(">4H", sport, dport, 8 + len(data), 0) + data
    return ip(src, dst, UDP, _summed(src, dst, UDP, body, 6), ttl=ttl)


def tcp(src: str, dst: str, data: bytes = b"", *, sport: int = 1024, dport: int = 9,
        seq: int = 1, ack: int = 1, flags: int = ACK, window: int = 512, options: bytes = b"",
        ident: int = 0) -> bytes:
    body = struct.pack(">HHIIBBHHH", sport, dport, seq, ack, (5 + len(options) // 4) << 4, flags,
                       window, 0, 0) + options + data
    return ip(src, dst, TCP, _summed(src, dst, TCP, body, 16), ident=ident)


def icmp(src: str, dst: str, kind: int, rest: bytes, *, code: int = 0, ttl: int = 64,
         options: bytes = b"") -> bytes:
    """ICMP or ICMPv6. REST follows the checksum."""
    protocol = ICMP6 if ":" in src else ICMP
    body = _summed(src, dst, protocol, bytes([kind, code, 0, 0]) + rest, 2)
    return ip(src, dst, protocol, body, ttl=ttl, options=options)


def echo_request(src: str, dst: str, data: bytes = b"", sequence: int = 1) -> bytes:
    return icmp(src, dst, 128 if ":" in src else 8, struct.pack(">HH", 1, sequence) + data)


def arp(op: int, sender: bytes, sender_ip: str, target_ip: str,
        target: Optional[bytes] = None) -> bytes:
    """Ethernet or IPoIB ARP, as SENDER is. OP is 1 for a request, 2 for a reply."""
    return (struct.pack(">HHBBH", 1 if len(sender) == 6 else 32, IPV4, len(sender), 4, op) + sender
            + ip_bytes(sender_ip) + (target or bytes(len(sender))) + ip_bytes(target_ip))


def nd_option(kind: int, address: bytes) -> bytes:
    """A source (1) or target (2) link address option."""
    return bytes([kind, 1]) + address if len(address) == 6 else bytes([kind, 3, 0, 0]) + address


def solicitation(sender: Optional[bytes], src: str, target: str,
                 dst: Optional[str] = None) -> bytes:
    option = nd_option(1, sender) if sender else b""
    return icmp(src, dst or solicited_node(target), NS, bytes(4) + ip_bytes(target) + option,
                ttl=255)


def advertisement(sender: bytes, src: str, dst: str, flags: int = 0x60) -> bytes:
    return icmp(src, dst, NA, bytes([flags, 0, 0, 0]) + ip_bytes(src) + nd_option(2, sender),
                ttl=255)


def report(src: str, group: str, join: bool = True) -> bytes:
    """An IGMPv3 or MLDv2 report that joins or leaves GROUP."""
    records = struct.pack(">HHBBH", 0, 1, 4 if join else 3, 0, 0) + ip_bytes(group)
    if ":" in group:
        return icmp(src, "ff02::16", 143, records, ttl=1, options=b"\x05\x02\0\0\x01\0")
    body = _summed(src, group, IGMP, b"\x22\0\0\0" + records, 2)
    return ip(src, "224.0.0.22", IGMP, body, ttl=1, options=b"\x94\x04\0\0")


def too_big_mtu(packet: bytes) -> int:
    """The MTU that an ICMP error of either version reports; 0 for any other packet."""
    if packet[0] == 0x45 and packet[9] == ICMP and packet[20:22] == b"\3\4":
        return int.from_bytes(packet[26:28], "big")
    if packet[0] >> 4 == 6 and packet[6] == ICMP6 and packet[40:42] == b"\2\0":
        return int.from_bytes(packet[44:48], "big")
    return 0


def type_of(packet: bytes) -> int:
    return {4: IPV4, 6: IPV6}.get(packet[0] >> 4, ARP)


def ether(dst: bytes, src: bytes, packet: bytes, ether_type: Optional[int] = None) -> bytes:
    return dst + src + struct.pack(">H", ether_type or type_of(packet)) + packet


def ipoib(packet: bytes, ether_type: Optional[int] = None) -> bytes:
    """What an InfiniBand packet carries."""
    return struct.pack(">HH", ether_type or type_of(packet), 0) + packet


def native(dst: bytes, packet: bytes, ether_type: Optional[int] = None) -> bytes:
    return b"\x60\0\0\0" + dst[:4] + bytes(16) + dst[4:] + ipoib(packet, ether_type)


@dataclass(frozen=True)
class Frame:
    """A frame as it is received."""

    data: bytes
    native: bool

    @property
    def source(self) -> bytes:
        """The link address that a reply goes to."""
        return self.data[4:24] if self.native else self.data[6:12]

    @property
    def destination(self) -> bytes:
        """A MAC, or a GID."""
        return self.data[24:40] if self.native else self.data[:6]

    @property
    def ether_type(self) -> int:
        return int.from_bytes(self.data[40:42] if self.native else self.data[12:14], "big")

    @property
    def packet(self) -> bytes:
        return self.data[NATIVE_LEN if self.native else ETHER_LEN:]


@dataclass(frozen=True)
class Arp:
    op: int
    sender: bytes
    sender_ip: str
    target: bytes
    target_ip: str


def parse_arp(packet: bytes) -> Arp:
    hardware, protocol, size, ip_size, op = struct.unpack_from(">HHBBH", packet)
    assert (hardware, size) in ((1, 6), (32, 20)) and (protocol, ip_size) == (IPV4, 4), packet
    sender, sender_ip, target, target_ip = struct.unpack_from(f"{size}s4s{size}s4s", packet, 8)
    return Arp(op, sender, ip_text(sender_ip), target, ip_text(target_ip))


@dataclass(frozen=True)
class Ip:
    src: str
    dst: str
    protocol: int
    ttl: int
    body: bytes  # from the TCP, UDP or ICMP header on

    def checksum_ok(self) -> bool:
        return not checksum(_pseudo_header(self.src, self.dst, self.protocol, len(self.body))
                            + self.body)

    def nd_options(self) -> dict[int, bytes]:
        """By type. Those of types 1 and 2 are bare link addresses."""
        rest = self.body[{RS: 8, RA: 16, NS: 24, NA: 24, REDIRECT: 40}[self.body[0]]:]
        found = {}
        while rest:
            kind, size = rest[0], 8 * rest[1]
            assert 0 < size <= len(rest), self.body
            found[kind] = rest[4 if kind in (1, 2) and size == 24 else 2:size]
            rest = rest[size:]
        return found


def parse_ip(packet: bytes) -> Ip:
    """Asserts that the lengths and the IPv4 header's checksum are right."""
    if packet[0] >> 4 == 4:
        start, end = 4 * (packet[0] & 15), int.from_bytes(packet[2:4], "big")
        assert end <= len(packet) and not checksum(packet[:start]), packet
        return Ip(ip_text(packet[12:16]), ip_text(packet[16:20]), packet[9], packet[8],
                  packet[start:end])
    start, end, protocol = 40, 40 + int.from_bytes(packet[4:6], "big"), packet[6]
    assert packet[0] >> 4 == 6 and end <= len(packet), packet
    while protocol in (0, 43, 60):
        start, protocol = start + 8 + 8 * packet[start + 1], packet[start]
    return Ip(ip_text(packet[8:24]), ip_text(packet[24:40]), protocol, packet[7], packet[start:end])


def read_pcap(path: Path) -> list[bytes]:
    data = path.read_bytes()
    length = struct.Struct("<I" if data[2:4] == b"\xb2\xa1" else ">I")
    frames, offset = [], 24
    while offset < len(data):
        end = offset + 16 + length.unpack_from(data, offset + 8)[0]
        frames.append(data[offset + 16:end])
        offset = end
    return frames


def write_pcap(path: Path, frames: Iterable[bytes], link_type: int = LINKTYPE_ETHERNET) -> Path:
    records = (struct.pack("<4I", 0, n, len(f), len(f)) + f for n, f in enumerate(frames))
    path.write_bytes(struct.pack("<IHH4I", 0xa1b2c3d4, 2, 4, 0, 0, 1 << 18, link_type)
                     + b"".join(records))
    return path
