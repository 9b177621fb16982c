# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The port as ethdev presents it, and its life from probe to unplug."""

import errno

import pytest

from harness import packets
from harness.port import Port, RxOffload, TxOffload, pump
from harness.wait import wait_for

PACKET = packets.udp("10.0.0.1", "10.0.0.2", size=1000)
MAC = packets.mac("02:11:22:33:44:55")


def refused(call, *args, **options):
    with pytest.raises(OSError) as error:
        call(*args, **options)
    return error.value.errno


def test_capabilities(bed, framing):
    port = bed.plug("h1")
    info = port.info()
    assert (info["max_rx_queues"], info["max_tx_queues"]) == (64, 64)
    assert info["max_rx_pktlen"] - info["max_mtu"] == port.l2_len
    assert info["rx_offload_capa"] & RxOffload.SCATTER
    assert info["tx_offload_capa"] & TxOffload.MULTI_SEGS


def test_the_port_says_how_it_is_attached(bed, framing):
    port, status = bed.port("h1"), bed.lab.port("h1")
    info = port.ipoib()
    assert (info.addr[0], packets.gid_of(info.addr), info.lid) == (0, status.gid, status.lid)
    assert packets.qpn_of(info.addr) in [qp.number for qp in bed.lab.objects("h1", "ud_qp")]
    assert (info.broadcast, info.pkey) == (packets.group_address(), status.pkeys[0])
    assert (info.datagram_mtu, info.native, info.connected) == (2044, port.native, 0)


def test_the_api_refuses_another_driver_s_port(bed):
    assert refused(Port(bed.agent("h1"), "net_null").ipoib) == errno.ENODEV


@pytest.mark.parametrize("asked, used", [(None, "direct"), ("auto", "direct"), ("verbs", "verbs")])
def test_the_burst_mode_names_the_datapath(bed, asked, used):
    modes = bed.port("h1", datapath=asked).call("burst_mode")
    assert used in modes["rx"].lower() and used in modes["tx"].lower()


def test_the_link_follows_start_and_stop(bed):
    port = bed.plug("h1").setup()
    assert not port.link_up()
    port.start()
    link = port.call("link")
    assert link["full_duplex"] and link["speed"] >= 10_000
    assert wait_for(port.events, "the interrupt") == ["link up"]
    port.stop()
    assert not port.link_up()


def test_a_link_that_is_set_down_carries_nothing(bed, datapath):
    a, b, witness = bed.port("h1"), bed.port("h2"), bed.port("h2")
    for again in (lambda: b.call("set_link_up"), lambda: (b.stop(), b.start())):
        b.call("set_link_down")
        assert not b.link_up()
        before = b.xstats()
        b.send_to(a, PACKET)
        for to in b, witness:
            a.send_to(to, PACKET)
        witness.receive()
        assert b.drain() == [] and (b.xstats() - before)["tx_drop_link_down"] == 1
        wait_for(lambda: b.events()[-1] == "link down", "the interrupt")
        again()
        b.wait_link()
        for sender, to, receiver in ((a, b, b), (b, a, a), (a, "255.255.255.255", b)):
            sender.send_to(to, packet := packets.udp("10.0.0.1", "255.255.255.255"))
            assert receiver.receive()[0].packet == packet
        witness.receive()


def test_a_blocking_link_query_waits_for_the_join(bed):
    port = bed.plug("h1").setup(lsc=False).start(wait=False)
    assert port.call("link", wait=True)["up"]
    assert port.events() == []


def test_the_mac_can_be_given_and_changed(bed, datapath):
    a, b = bed.port("h1"), bed.port("h2", mac=MAC)
    assert a.mac[0] & 3 == 2 and b.mac == MAC
    address = b.address
    for mac in MAC, packets.mac("02:00:00:00:00:07"):
        b.set_mac(mac)
        a.send_to(b, PACKET, PACKET)
        assert [frame.destination for frame in b.receive(2)] == [mac, mac]
    assert b.address == address


def test_the_mtu_can_be_raised_while_running(bed, datapath, framing):
    a, b = bed.port("h1", mtu=1400), bed.port("h2", mtu=1400)
    assert a.result("mtu") == 1400
    for port in a, b:
        port.set_mtu(2044)
    a.send_to(b, packets.udp("10.0.0.1", "10.0.0.2", size=2044))
    assert len(b.receive()[0].packet) == 2044


def test_an_mtu_above_the_group_s_is_refused_with_the_cure(bed):
    port = bed.port("h1", rx_offloads=RxOffload.SCATTER)
    assert refused(port.set_mtu, 4092) == errno.EINVAL
    assert "2044" in port.agent.log() or "2048" in port.agent.log()
    assert "mtu=5" in port.agent.log()
    assert port.result("mtu") == 2044


def test_mbufs_that_are_too_small_need_scatter(bed):
    port, pool = bed.plug("h1"), bed.pool("h1", 2047, 128 + 1024)
    assert refused(lambda: port.setup(pool=pool).start()) == errno.EINVAL
    assert "scatter" in port.agent.log().lower()


def test_promiscuous_and_all_multicast_modes_are_accepted(bed):
    port = bed.port("h1")
    for call in ("promiscuous_enable", "allmulticast_enable", "promiscuous_disable",
                 "allmulticast_disable"):
        assert port.result(call) == 0


def test_counters_can_be_reset(pair):
    a, b = pair
    a.send(a.frame(b, PACKET), b"short")
    b.receive()
    assert (a.xstats()["tx_good_packets"], a.xstats()["tx_drop_malformed"]) == (1, 1)
    b.call("stats_reset")
    a.call("xstats_reset")
    assert b.stats().nonzero() == a.stats().nonzero() == {}
    assert set(a.xstats().nonzero()) <= {"peers", "groups", "hosts"}
    a.send_to(b, PACKET)
    b.receive()
    assert a.stats()["opackets"] == b.stats()["ipackets"] == 1


def test_the_address_lasts_through_stop_and_reconfiguration(pair):
    a, b = pair
    address = b.address
    for flow, (rx, tx, descriptors) in enumerate([(1, 1, 512), (4, 2, 128), (1, 3, 2048)]):
        b.stop()
        assert b.pool.in_use() == 0
        b.setup(rx, tx, rx_descriptors=descriptors, tx_descriptors=descriptors).start()
        assert b.address == address
        jobs = a.generate(address, first_flow=flow), b.sink()
        pump(*jobs, 300, window=50)
        b.agent.call("jobs_stop")
        b.send_to(a, PACKET, queue=tx - 1)
        assert a.receive()[0].packet == PACKET


def test_stopping_amid_traffic_loses_no_mbuf(pair):
    a, b = pair
    a.generate(b, 10**9, size=1500)
    for _ in range(4):
        b.receive(10)
        b.send_to(a, *[PACKET] * 20)
        b.send_to(packets.link_address(0x48, packets.ip_bytes("fe80::dead")), PACKET)
        b.stop()
        assert b.pool.in_use() == 0
        b.start()


@pytest.mark.parametrize("how", ["close", "unplug", "unplug running", "probed", "configured"])
def test_nothing_is_left_after(bed, datapath, how):
    agent, peer = bed.agent("h1"), bed.port("h2")
    pool, idle = agent.pool(), bed.lab.objects("h1")

    def cycle():
        port = bed.plug("h1")
        if how != "probed":
            port.setup(2, 2, pool=pool)
        if how not in ("probed", "configured"):
            port.start().join("239.1.1.1")
            port.send_to(peer, PACKET)
            peer.send_to(peer.receive()[0].source, PACKET, PACKET)
            port.receive()
        if how == "unplug":
            port.stop()
        port.close() if how == "close" else agent.detach(port.name)
        return agent.counts("heap")

    # ethdev keeps some memory of its own from the first port on.
    assert cycle() == cycle()
    assert pool.in_use() == 0
    wait_for(lambda: bed.lab.objects("h1") == idle, "the verbs objects to go")


def test_rings_have_the_size_that_was_asked_for(bed, datapath):
    port = bed.port("h1", rx_descriptors=96, tx_descriptors=64)
    assert port.pool.in_use() == 96
    assert port.call("rx_queue_info", queue=0)["descriptors"] == 96
    assert port.call("tx_queue_info", queue=0)["descriptors"] == 64
