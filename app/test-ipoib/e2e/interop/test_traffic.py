# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Ping, TCP, UDP, broadcast and multicast at both datagram MTUs."""

import os
import subprocess
import sys

import pytest

from harness.linux import payload_for
from harness.paths import ROOT

# The default partition has Linux's usual MTU, partition 1 the largest.
MTUS = {0: 2044, 1: 4092}
# Where the driver changes its ways: inline sends, copybreak, Ethernet's limits, one mbuf.
THRESHOLDS = (46, 60, 64, 128, 192, 256, 1500, 2034, 2044)


@pytest.fixture(params=MTUS, ids=[f"mtu{mtu}" for mtu in MTUS.values()])
def pkey(request):
    return request.param


@pytest.fixture
def ends(linux, dpdk, in_turn, pkey):
    if pkey:
        linux(3)  # Without an address its parent would count the other partition's broadcasts.
    # An enhanced child receives into its parent's buffers, which are too small for its MTU.
    peer, ours = linux(3 if pkey else 1, pkey), dpdk(pkey=pkey, mtu=MTUS[pkey])
    assert peer.station.mtu() == ours.port.ipoib().datagram_mtu == MTUS[pkey]
    yield in_turn(peer, ours)
    drops = {name: value for name, value in ours.port.xstats().nonzero().items() if "drop" in name}
    assert set(drops) <= {"rx_drop_own_multicast"}, drops


def payloads(address, packet_sizes):
    return [size for size in (payload_for(address, each) for each in packet_sizes) if size >= 0]


def test_ping_udp_and_tcp_arrive_intact(ends, pkey):
    (first, second), mtu = ends, MTUS[pkey]
    around = sorted({size + step for size in (*THRESHOLDS, mtu) for step in (-1, 0, 1)})
    for address in second.addresses:
        first.station.ping(address, sizes=[0, *payloads(address, [mtu - 1, mtu])], options="-M do")
        first.station.ping(address, sizes=payloads(address, [mtu + 1, 65535]))
        first.station.send_udp(address, 0, *payloads(address, [*around, 3 * mtu, 65535]))
        first.station.send_tcp(address, 0, 1, 2_000_003)


@pytest.mark.full
def test_ping_at_every_boundary_size(ends, pkey):
    (first, second), mtu = ends, MTUS[pkey]
    edges = {size + step for size in (*THRESHOLDS, mtu, 2 * mtu - 24, 2 * mtu - 56)
             for step in range(-4, 5)}
    for address in second.addresses:
        first.station.ping(address, sizes=[0, 1, *payloads(address, sorted(edges))])


@pytest.mark.full
def test_udp_at_every_size(ends, pkey):
    first, second = ends
    for address in second.addresses:
        first.station.send_udp(address, *range(1000))
        for start in range(1000, MTUS[pkey] + 100, 800):
            first.station.send_udp(address, *range(start, start + 800))


@pytest.mark.full
def test_a_long_tcp_stream_arrives_intact(ends):
    first, second = ends
    first.station.send_tcp(second.v4, 50_000_000)


def test_broadcast_and_multicast_arrive(ends, pkey):
    """The IPv4 group needs all 28 bits of its MGID, and the IPv6 one more than a MAC's 32."""
    first, second = ends
    groups = ("239.129.2.3", "ff05::1:2:3:4")
    with second.station.serve(*groups, port=5002):
        for address in (f"10.0.{pkey}.255", "255.255.255.255", "224.0.0.1", "ff02::1", *groups):
            first.station.send_udp(address, 1, *payloads(address, [MTUS[pkey], MTUS[pkey] + 1]),
                                   port=5002, repeat=True)


def test_linux_in_connected_mode_uses_datagrams_to_a_datagram_port(linux, dpdk):
    peer, ours = linux(3), dpdk()
    before = peer.station.adapter_counters()
    peer.station.set_mode("connected")
    try:
        ours.station.ping(peer.v4, sizes=[56, 2016])
        peer.station.send_tcp(ours.v4, 1_000_000)
    finally:
        peer.station.set_mode("datagram")
    assert (peer.station.adapter_counters() - before)["tx_rc"] == 0


@pytest.mark.full
def test_the_demo_runs():
    done = subprocess.run([sys.executable, ROOT / "devtools/demo.d/linux.py"], text=True,
                          env={**os.environ, "PYTHONPATH": str(ROOT / "app/test-ipoib/e2e")},
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    assert done.returncode == 0 and done.stdout.count(" arrived 10000000:") == 2, done.stdout
