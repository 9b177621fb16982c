# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Fuzzes classification, ARP, ND, IGMP, MLD, DHCP and the "too big" answer."""

import struct

import pytest

from harness import fuzz
from harness.paths import CAPTURES

DRIVER = "drivers/net/ipoib"
PARTS = ["addr", "classify", "dhcp", "dhcp_exchange", "icmp", "inet", "arp_nd", "igmp_mld"]
# The flags of fuzz_wire.c.
TYPES = {0x0800: 0, 0x0806: 1, 0x86dd: 2}
IPOIB, SEAL = 4, 8
MAC = bytes.fromhex("020000000001")


def captured():
    for path in sorted(CAPTURES.glob("0[1-4]*.ipoib.pcap")):
        data = path.read_bytes()[24:]
        while data:
            end = 16 + struct.unpack_from("<I", data, 8)[0]
            frame, data = data[16:end], data[end:]
            yield TYPES[int.from_bytes(frame[40:42], "big")], frame[44:]


def seeds():
    def seed(flags, packet):
        return bytes([flags | SEAL, 64]) + packet

    yield seed(TYPES[0x0806], bytes.fromhex("0001080006040002") + (MAC + b"\n\0\0\1") * 2)
    for flags, packet in captured():
        if len(packet) > 600:
            continue
        yield seed(flags | IPOIB, packet)
        if packet[20:24] == b"\0\x44\0\x43":
            yield seed(flags, packet[:29] + b"\1\6" + packet[31:56] + MAC + packet[62:])
        elif flags == TYPES[0x86dd] and packet[-23:-20] == b"\3\0\0":
            length = struct.pack("!H", len(packet) - 56)
            yield seed(flags, packet[:4] + length + packet[6:-23] + b"\1" + MAC)


@pytest.mark.parametrize("limit", [
    pytest.param({"runs": 200_000}, id="brief"),
    pytest.param({"seconds": 600}, id="long", marks=pytest.mark.full)])
def test_no_packet_breaks_a_parser(limit):
    target = fuzz.build("wire", ["app/test-ipoib/fuzz/fuzz_wire.c",
                                 *(f"{DRIVER}/wire/{part}.c" for part in PARTS),
                                 "lib/ipoib_gro/cksum_pseudo.c"],
                        [f"-I{DRIVER}", "-Ilib/ipoib_gro", "-DALLOW_EXPERIMENTAL_API"])
    assert fuzz.run(target, seeds=seeds(), max_len=700, **limit) >= 200_000
