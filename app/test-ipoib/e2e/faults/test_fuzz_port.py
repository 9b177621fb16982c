# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Fuzzes the device arguments, and the parsing and cutting of frames in the datapath."""

import pytest

from harness import fuzz, packets

DRIVER, GRO = "drivers/net/ipoib", "lib/ipoib_gro"
LIMITS = pytest.mark.parametrize("limit", [
    pytest.param({"runs": 100_000}, id="brief"),
    pytest.param({"seconds": 600}, id="long", marks=pytest.mark.full)])


def build(name, *sources, flags=()):
    return fuzz.build(name, [f"app/test-ipoib/fuzz/fuzz_{name}.c",
                             *(f"{DRIVER}/{source}.c" for source in sources)],
                      [f"-I{DRIVER}", f"-I{GRO}", "-DALLOW_EXPERIMENTAL_API", *flags])


@LIMITS
def test_no_text_breaks_the_argument_parser(limit):
    seeds = [b"ibdev=mlx5_0,port=1,pkey=0x8001,l2=native,mode=connected,inline=134",
             b"mac=02:00:00:00:00:01,ip=10.0.0.1/24,ip=fe80::1,peer=02:00:00:00:00:02@10.0.0.2",
             b"datapath=verbs,control=umad,rx_spread=peer,copybreak=256,max_peers=9,path_refresh=1"]
    assert fuzz.run(build("args", "ipoib_args", "wire/addr"), seeds=seeds,
                    max_len=2048, **limit) >= 100_000


@LIMITS
def test_no_packet_breaks_the_parser_or_an_offload(limit):
    samples = [make(*ips, bytes(300)) for make in (packets.tcp, packets.udp)
               for ips in (("10.0.0.1", "10.0.0.2"), ("fe80::1", "fe80::2"))]
    samples.append(packets.ip("10.0.0.1", "10.0.0.2", 17, bytes(600), options=b"\x94\x04\0\0"))
    seeds = [bytes([flags, 50, 100]) + packet for packet in samples for flags in range(16)]
    target = build("offload", "rxtx/offload", "wire/classify", "wire/addr",
                   flags=[f"{GRO}/cksum_pseudo.c"])
    assert fuzz.run(target, seeds=seeds, max_len=1500, **limit) >= 100_000
