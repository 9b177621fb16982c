# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Rx timestamps, and the clock that they count in."""

import errno

import pytest

from harness import packets
from harness.bed import Bed, Site
from harness.kernel import Kernel
from harness.port import Flag, RxOffload
from harness.processes import Family, shared_memory
from harness.wait import wait_for

A, B = "10.0.0.1", "10.0.0.2"
STAMPED = {"rx_offloads": RxOffload.TIMESTAMP | RxOffload.SCATTER}


@pytest.fixture(scope="module")
def site():
    """Only h1 stamps datagrams."""
    with Site(hosts=2) as made:
        made.lab.set("h1", ud_offloads=1)
        yield made


def tick(port):
    """A reading of the clock that is later than all that has happened."""
    before = port.clock()
    return wait_for(lambda: (now := port.clock()) > before and now, "the clock to advance")


def check_stamps(port, peer, *sent, view=None):
    """The packets arrive one by one, and are read together. Each has the time of its arrival."""
    view, times = view or port, [tick(view or port)]
    for count, packet in enumerate(sent, 1):
        peer.send_to(port, packet)
        wait_for(lambda: view.result("rx_queue_count", queue=0) == count, "the packet")
        times.append(tick(view))
    frames = view.receive(len(sent))
    for frame, before, after in zip(frames, times, times[1:]):
        assert before <= frame.timestamp < after
    return frames


@pytest.mark.parametrize("options", [{}, {"copybreak": 128}, {"l2": "native"}], ids=str)
def test_each_packet_has_the_time_of_its_arrival(bed, datapath, options):
    port = bed.port("h1", rx_descriptors=16, **STAMPED, **options)
    peer = bed.port("h2")
    # They take the cold path and the loop in turn, and go round the ring.
    sent = [packets.udp(B, A, size=size) for size in (64, 2044, 100)]
    sent.insert(2, packets.arp(1, peer.mac, B, A))
    for _ in range(5):
        frames = check_stamps(port, peer, *sent)
        assert [frames[n].packet for n in (0, 1, 3)] == [sent[n] for n in (0, 1, 3)]
    before = tick(port)
    peer.send_to("255.255.255.255", sent[0], sent[0])
    assert all(before <= frame.timestamp <= port.clock() for frame in port.receive(2))


def test_on_a_connection(bed, datapath):
    port, peer = (bed.port(host, mode="connected", mtu=9000, **STAMPED) for host in ("h2", "h1"))
    port.send_to("255.255.255.255", packets.arp(1, port.mac, A, B))
    peer.send_to(peer.receive()[0].source, packets.udp(B, A))
    port.receive()
    frames = check_stamps(port, peer, *(packets.udp(B, A, size=size) for size in (9000, 64, 3000)))
    assert [len(frame.segments) for frame in frames] == [5, 1, 2]


def test_a_packet_that_the_control_thread_has_read_keeps_its_time(bed, datapath):
    port, peer = bed.port("h1", ip=A, **STAMPED), bed.port("h2")
    before = tick(port)
    peer.send_to(port, packets.udp(B, A), packets.arp(1, peer.mac, B, A))
    port.wait_xstat("rx_answered")
    after = tick(port)
    assert before <= port.receive()[0].timestamp < after


def test_one_queue_asks_and_its_packets_are_copied_and_merged(bed):
    port, peer = bed.plug("h1").setup(2), bed.port("h2")
    port.setup_rx(1, bed.pool("h1"), offloads=RxOffload.TIMESTAMP | RxOffload.TCP_LRO)
    port.start().call("set_reta", reta=bytes([1]) * port.info()["reta_size"])
    times = [tick(port)]
    for n in range(2):
        peer.send_to(port, packets.tcp(B, A, bytes(500), seq=500 * n, ident=n))
        wait_for(lambda: port.result("rx_queue_count", queue=1) > n, "the segment")
        times.append(tick(port))
    [merged] = port.drain(queue=1)
    assert merged.ol_flags & Flag.RX_LRO and port.xstats()["rx_pool_copies"] == 2
    assert times[0] <= merged.timestamp < times[1]


def test_they_can_be_turned_on_and_off(bed, datapath):
    port, peer = bed.port("h1"), bed.port("h2")
    port.stop()
    if datapath == "verbs":
        with pytest.raises(OSError):
            port.setup(**STAMPED).start()
        assert "reset the port" in port.agent.log()
        port.call("reset")
    check_stamps(port.setup(**STAMPED).start(), peer, packets.udp(B, A))
    port.stop()
    peer.send_to(port.setup().start(), *[packets.udp(B, A)] * 2)
    assert [frame.timestamp for frame in port.receive(2)] == [0, 0]


def test_a_completion_without_a_time_sets_no_flag(bed):
    port, peer = bed.port("h2", **STAMPED), bed.port("h1")
    peer.send_to(port, *[packets.udp(B, A)] * 2)
    assert [frame.ol_flags for frame in port.receive(2)] == [0, 0]


def test_other_adapters_offer_neither(make_bed):
    bed = make_bed(hosts=1)
    bed.lab.set("h1", mlx5dv=0)
    port = bed.port("h1")
    assert not port.info()["rx_offload_capa"] & RxOffload.TIMESTAMP
    with pytest.raises(OSError) as error:
        port.clock()
    assert error.value.errno == errno.ENOTSUP


def check_secondary(bed, folder):
    with shared_memory(bed.lab.prefix("h1"), folder) as prefix, Family(prefix, folder) as family:
        port, peer = bed.port(family.primary, **STAMPED), bed.port("h2")
        view = family.secondary(port)
        assert 0 < port.clock() <= view.clock() <= port.clock()
        check_stamps(port, peer, *[packets.udp(B, A)] * 3, view=view)


def test_in_a_secondary_process(bed, hugepages, tmp_path):
    check_secondary(bed, tmp_path)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_on_the_real_kernel(tmp_path):
    with Site(hosts=2) as site:
        Kernel(site.lab, "h1", umad=True)
        site.lab.set("h1", ud_offloads=1)
        with Bed(site) as bed:
            check_secondary(bed, tmp_path)
            check_stamps(bed.port("h1", datapath="verbs", **STAMPED), bed.port("h2"),
                         *[packets.udp(B, A)] * 3)
