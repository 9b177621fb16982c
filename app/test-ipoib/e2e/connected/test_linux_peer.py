# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Connected mode against Linux's own ib_ipoib and ib_cm."""

import time

import pytest

from harness.bed import Site
from harness.linux import LinuxGuest, Station
from harness.wait import wait_for

OURS, OURS6 = "10.0.0.100", "fd00::100"
CONNECTED, CONNECTED6, DATAGRAM = "10.0.0.1", "fd00::1", "10.0.0.2"
LARGEST = 65492
DREPS_RECEIVED = "mad_rx.07.03.0016"


def configure(host, mode):
    number = host.name[1:]
    host.set_mode(mode)
    host.add_addresses(f"10.0.0.{number}/24", f"fd00::{number}/64")


@pytest.fixture(scope="module")
def linux_site():
    """l1 and l3 are in connected mode, l2 in datagram mode."""
    with Site(hosts=1) as site, LinuxGuest(site.lab, 3, basic=["l1", "l2", "l3"]) as guest:
        for host, mode in zip(guest.hosts, ("connected", "datagram", "connected")):
            configure(host, mode)
        yield site, guest


@pytest.fixture
def linux(linux_site):
    guest = linux_site[1]
    for host in guest.hosts:
        host.flush_neighbours()
    yield guest.hosts
    assert guest.complaints() == []


@pytest.fixture
def site(linux_site, linux):
    return linux_site[0]


@pytest.fixture
def start(bed, rc_port):
    """Starts a port with a kernel stack behind it."""
    def make(**options):
        port = rc_port(bed, "h1", **options)
        return port, Station(bed.stack(port, f"{OURS}/24", f"{OURS6}/64").prefix, "ib0")
    return make


def seconds_until_reaches(station, address):
    begin = time.monotonic()
    wait_for(lambda: station.reaches(address, size=LARGEST, timeout=0.3), "an answer", 60)
    return time.monotonic() - begin


@pytest.mark.parametrize("size", [10**6, pytest.param(10**8, marks=pytest.mark.full)])
def test_ping_and_tcp_each_way(start, linux, datapath, size):
    port, ours = start()
    before = linux[0].counters()
    for here, there, address, address6 in ((linux[0], ours, OURS, OURS6),
                                           (ours, linux[0], CONNECTED, CONNECTED6)):
        here.ping(address, sizes=[0, 2017, LARGEST], options="-Mdo")
        here.ping(address6, sizes=[LARGEST - 20], options="-Mdo")
        with there.serve():
            here.send_tcp(address, size)
    counts, theirs = port.xstats(), linux[0].counters() - before
    assert counts["connections_opened"] == counts["connections_accepted"] == 1
    assert counts["tx_fragmented"] == theirs["Ip.ReasmReqds"] == theirs["Ip.FragCreates"] == 0
    assert theirs["adapter.rx_rc"] > size // 65536


def test_connected_datagram_and_dpdk_hosts_all_talk(start, linux):
    _, ours = start()
    stations = {OURS: ours, CONNECTED: linux[0], DATAGRAM: linux[1]}
    for address, there in stations.items():
        with there.serve():
            for here in stations.values():
                if here is not there:
                    here.ping(address, sizes=[56, 9000])
                    here.send_tcp(address, 300_000)


@pytest.mark.full
def test_linux_keeps_to_our_mtu(start, linux, linux_site):
    port, _ = start(mtu=9000)
    linux[2].ping(OURS, sizes=[8972], options="-Mdo")
    assert not linux[2].reaches(OURS, size=20000)
    linux[2].ping(OURS, sizes=[20000])
    linux[2].ip("route flush cache")
    assert port.xstats()["connections_failed"] == 0
    [complaint] = linux_site[1].complaints()
    assert "(> 9004) too long to send" in complaint


@pytest.mark.full
def test_linux_is_served_at_the_cap(start, linux):
    port, _ = start(max_connections=1)
    for host in (linux[0], linux[2], linux[0]):
        host.wait_until_reaches(OURS)
    assert port.xstats()["connections_evicted"] >= 2


@pytest.mark.full
def test_each_side_hears_the_other_disconnect(start, linux, bed):
    port, ours = start()
    ours.ping(CONNECTED)
    linux[0].set_up(False)
    wait_for(lambda: not bed.lab.objects("h1", "rc_qp"), "Linux's DREQs")
    linux[0].set_up(True)
    configure(linux[0], "connected")
    ours.ping(CONNECTED, sizes=[LARGEST])
    before = bed.lab.counters("h1")[DREPS_RECEIVED]
    port.agent.call("jobs_stop")
    port.stop()
    wait_for(lambda: bed.lab.counters("h1")[DREPS_RECEIVED] >= before + 2, "Linux's DREPs")


@pytest.mark.parametrize("first", ["linux", pytest.param("dpdk", marks=pytest.mark.full)])
def test_traffic_resumes_after_our_crash_with_the_same_qpns(start, linux, bed, first, limit):
    qpn = {"linux": 0x4000, "dpdk": 0x5000}[first]
    bed.lab.set("h1", next_qpn=qpn)
    port, ours = start()
    pinger, address = (linux[0], OURS) if first == "linux" else (ours, CONNECTED)
    pinger.ping(address, sizes=[LARGEST])
    old_address = port.address
    port.agent.kill()
    wait_for(lambda: not bed.lab.objects("h1"), "the lab to notice")
    bed.lab.set("h1", next_qpn=qpn)
    port, ours = start()
    assert port.address == old_address
    print("seconds:", seconds := seconds_until_reaches(linux[0] if first == "linux" else ours,
                                                       address))
    assert seconds < limit


def test_traffic_resumes_after_linux_restarts(start, linux, limit):
    """Linux comes back with a new QPN, which only its ARP can tell us."""
    _, ours = start()
    ours.ping(CONNECTED, sizes=[LARGEST])
    linux[0].restart()
    configure(linux[0], "connected")
    assert seconds_until_reaches(linux[0], OURS) + seconds_until_reaches(ours, CONNECTED) < limit
