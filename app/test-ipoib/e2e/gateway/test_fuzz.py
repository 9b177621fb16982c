# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Runs the fuzzer of rule files and packets."""

import pytest

from harness import fuzz, packets
from harness.paths import BUILD, ROOT

EXAMPLE = ROOT / "examples/l3fwd-ipoib"
ROUTER_MAC = packets.mac("02:00:00:00:00:01")
SENDERS = packets.link_address(0x99, packets.ip_bytes("fe80::2")), packets.mac("02:00:00:00:00:02")
FIX_SUMS, IN_TWO_MBUFS, FILTER, CLAMP_MSS, STRETCH = 2, 4, 8, 64, 128


def record(port, packet, flags=0):
    frame = (packets.ether(ROUTER_MAC, SENDERS[1], packet) if port
             else packets.native(SENDERS[0], packet))
    return bytes([port | flags]) + len(frame).to_bytes(2, "big") + frame


def seeds():
    yield b"4# comment\r\nR0.0.0.0/0 1 10.1.0.2\nR11.0.0.0/8\t0"
    yield b"6\xef\xbb\xbfR::/0 0 fe80::1\nR2400::/16 1 2001:db8:1::2\n"
    yield b"4" + "R11.0.0.0/8 0\n".encode("utf-16")
    yield b"4@10.0.0.0/8 0.0.0.0/0 0 : 65535 80:0x50 6/0xfe\nR0.0.0.0/0 0.0.0.0/0 0:9 0:9 0/0 1"
    tagged = packets.ether(ROUTER_MAC, SENDERS[1], packets.udp("10.2.0.2", "10.0.0.2"))
    tagged = tagged[:12] + b"\x81\0\0\x64" + tagged[12:]
    known = b"".join(
        record(port, packet) for port, sender in enumerate(SENDERS) for packet in (
            packets.arp(1, sender, f"10.{port}.0.2", f"10.{port}.0.1"),
            packets.solicitation(sender, f"2001:db8:{port}::2", f"2001:db8:{port}::1")))
    yield known + b"\1" + len(tagged).to_bytes(2, "big") + tagged
    for port in 0, 1:
        for form in "10.{}.0.{}", "2001:db8:{}::{}":
            src, router, dst = form.format(port, 2), form.format(port, 1), form.format(1 - port, 2)
            for packet in (packets.udp(src, dst), packets.udp(src, dst, ttl=1),
                           packets.udp(src, router), packets.udp(src, form.format(1 - port, 3)),
                           packets.ip(src, dst, 17, bytes(64), fragment=0),
                           packets.tcp(src, dst, flags=2, options=b"\2\4\xff\xd8"),
                           packets.echo_request(src, router, bytes(80))):
                for flags in FIX_SUMS | CLAMP_MSS | FILTER, FIX_SUMS | STRETCH | IN_TWO_MBUFS:
                    yield known + record(port, packet, flags)
        yield known + record(port, packets.advertisement(SENDERS[port], f"2001:db8:{port}::2",
                                                         f"2001:db8:{port}::1"), FIX_SUMS)


@pytest.mark.parametrize("limit", [
    {"runs": 10_000},
    pytest.param({"seconds": 600}, marks=[pytest.mark.full, pytest.mark.timeout(1200)])],
    ids=["briefly", "for_ten_minutes"])
def test_fuzzer_finds_nothing(limit):
    sources = [path for pattern in (
        "base/*", "config/*", "port/*", "table/*", "ip/*", "kernel/translate",
        "control/devices", "control/reload", "forward", "worker")
        for path in EXAMPLE.glob(f"{pattern}.c")]
    target = fuzz.build(
        "gateway", ["app/test-ipoib/fuzz/fuzz_gateway.c", "app/test-ipoib/bench/ring_router.c",
                    *sources],
        [f"-I{EXAMPLE}", "-Iapp/test-ipoib/bench", "-Idrivers/net/ipoib", "-Ilib/ipoib_gro",
         f"-Wl,-rpath,{BUILD}", f"-L{BUILD}",
         "-include", "app/test-ipoib/fuzz/plain_inline.h", "-DALLOW_EXPERIMENTAL_API",
         "-lrte_ipoib_gro", "-lrte_net_ring", "-lrte_net_bond"])
    assert fuzz.run(target, seeds=seeds(), max_len=1500, options=["-close_fd_mask=2"],
                    **limit) >= 10_000
