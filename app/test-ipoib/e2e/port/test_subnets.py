# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Partitions, large MTUs, choosing an adapter, and the link going away."""

import pytest

from harness import packets
from harness.bed import Site
from harness.port import pump
from harness.wait import wait_for

PARTITIONS = """
Default=0x7fff, ipoib, mtu=5: ALL=full;
Blue=0x0123, ipoib, Q_Key=0x1234: ALL=full;
"""
V4 = "10.0.0.1", "10.0.0.2"


@pytest.fixture(scope="module")
def site():
    with Site(hosts=2, adapters=2, partitions=PARTITIONS) as made:
        yield made


@pytest.mark.parametrize("room", [2176, 128 + 4092], ids=["chained", "unsplit"])
def test_mtu_4092(bed, datapath, framing, room):
    a, b = (bed.port(host, mtu=4092, pool=bed.pool(host, 4095, room)) for host in ("h1", "h2"))
    assert a.ipoib().datagram_mtu == 4092
    sent = [packets.udp(*V4, size=size) for size in (60, 2048, 2049, 4091, 4092)]
    a.send_to(b, *sent)
    a.send_to("255.255.255.255", sent[-1])
    got = b.receive(6)
    assert sorted(frame.packet for frame in got) == sorted(sent + sent[-1:])
    assert len(got[-1].segments) == (2 if room == 2176 else 1)
    pump(a.generate(b, size=4092), b.sink(), 600)


@pytest.mark.parametrize("pkey", ["0x8123", "0x0123"])
def test_a_partition_is_a_link_of_its_own(bed, wire, datapath, framing, pkey):
    a, b = bed.port("h1", pkey=pkey), bed.port("h2", pkey=pkey)
    outsider, other = bed.port("h1"), bed.port("h2")
    assert (a.ipoib().pkey, a.ipoib().broadcast) == (0x8123, packets.group_address(pkey=0x123))
    a.send_to("255.255.255.255", packets.udp(*V4, b"blue"))
    seen = wire.receive()
    assert (seen.pkey, seen.qkey, seen.dgid) == (0x8123, 0x1234, packets.mgid(pkey=0x123))
    assert b.receive()[0].packet.endswith(b"blue")
    pump(a.generate(b), b.sink(), 100, window=25)
    outsider.send_to(other, packets.udp(*V4, b"default"))
    assert other.receive()[0].packet.endswith(b"default")


def test_ports_on_two_adapters_of_one_process(bed, datapath):
    a, b = bed.port("h1", ibdev="mlx5_0"), bed.port("h1", ibdev="mlx5_1", port=1)
    assert [packets.gid_of(p.address) for p in (a, b)] == [bed.lab.gid("h1"), bed.lab.gid("h1:1")]
    b.echo()
    pump(a.generate(b, size=1500), a.sink(), 200, window=25)


def test_a_pulled_cable(bed, datapath):
    a, b = bed.port("h1", ibdev="mlx5_0"), bed.port("h2")
    address = a.resolve(b)
    bed.lab.link("h1", False)
    try:
        a.wait_link(False)
        a.send_to(address, packets.udp(*V4))
        assert a.xstats()["tx_drop_link_down"] == 1
        assert packets.gid_of(bed.port("h1").address) == bed.lab.gid("h1:1"), "active comes first"
    finally:
        bed.lab.link("h1", True)
    wait_for(lambda: len(a.events()) == 3, "the interrupt")
    assert a.events() == ["link up", "link down", "link up"]
    pump(a.generate(address), b.sink(), 100, window=25)


def test_a_full_send_ring_pushes_back_and_loses_nothing(bed, datapath, framing):
    a, b = bed.port("h1", tx_descriptors=64), bed.port("h2")
    generator, sink = a.generate(b, 1, size=1000), b.sink()
    sink.wait(1)
    bed.lab.set("h1", hold_sends=1)
    try:
        generator.allow(299)
        generator.wait(60)
        assert a.offer(*[a.frame(b, packets.udp(*V4))] * 32) < 32
        assert generator.counts()["packets"] <= 65
    finally:
        bed.lab.set("h1", hold_sends=0)
    counts = sink.wait(300)
    assert (counts["skipped"], counts["reordered"], a.stats()["oerrors"]) == (0, 0, 0)


def test_an_adapter_that_is_not_mlx5_gets_the_verbs_path(bed):
    bed.lab.set("h1", mlx5dv=0)
    try:
        agent = bed.new_agent("h1")
        a, b = bed.port(agent, datapath=None), bed.port("h2")
        assert "verbs" in a.call("burst_mode")["rx"].lower()
        pump(a.generate(b), b.sink(), 100, window=25)
        with pytest.raises(OSError):
            bed.plug(agent, datapath="direct")
        assert "datapath=verbs" in agent.log()
    finally:
        bed.lab.set("h1", mlx5dv=1)
