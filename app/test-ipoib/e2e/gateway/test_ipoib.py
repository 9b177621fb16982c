# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The router between Linux's own IPoIB and an Ethernet host."""

import re
from pathlib import Path

import pytest

from harness import eal, packets
from harness.lab import Lab
from harness.linux import LinuxGuest, Station, payload_for
from harness.netns import Namespace
from harness.packets import ip_bytes, ip_text
from harness.router import (ETHER_HOST, ETHER_ROUTER, IB_HOST, IB_ROUTER, Gateway, Router,
                            addr_options, attach, with_length)
from harness.wait import wait_for

PARTITIONS = "Default=0x7fff,ipoib: ALL=full;\nLarge=0x1,ipoib,mtu=5: ALL=full;"
LARGE_ROUTER, LARGE_HOST = ("203.0.113.1", "2001:db8:4::1"), ("203.0.113.2", "2001:db8:4::2")
SMALL_HOST = ("192.0.2.3", "2001:db8:1b::3")
MEGABYTE = 1_000_003
full = pytest.mark.full


@pytest.fixture(scope="module")
def guest():
    # In enhanced mode, a child interface cannot have a larger MTU than its parent.
    with Lab(hosts=2, partitions=PARTITIONS) as lab, LinuxGuest(lab, 2, basic=["l2"]) as made:
        lab.set("h1", rx_patience_ms=500)
        yield made
        assert lab.diagnoses() == []


def gateway(guest, *options, mode="datagram", **keywords):
    guest.hosts[0].set_mode(mode)
    return Gateway(guest.lab, guest.hosts[0], *options, mode=mode, **keywords)


def discovered_mtu(host, address):
    """Sends the largest packet of the host's link, and returns the MTU that it is told of."""
    size = payload_for(address, host.mtu())
    output = host.run("ping", "-n", "-c1", "-W20", "-Mdo", "-s", size, address, check=False).stdout
    told = re.search(r"(?:Frag needed and DF set \(mtu = |Packet too big: mtu=)(\d+)", output)
    assert told, output
    host.ping(address, sizes=[payload_for(address, int(told[1]))], options="-Mdo")
    return int(told[1])


def hops(host, address):
    output = host.run("traceroute", "-n", "-q1", "-N1", "-w20", "-m4", address).stdout
    return re.findall(r"^ *\d+ +(\S+)", output, re.M)


def exchange_tcp(one, one_addresses, other, other_addresses, size=MEGABYTE):
    with one.serve(), other.serve():
        for to_one, to_other in zip(one_addresses, other_addresses):
            one.send_tcp(to_other, size)
            other.send_tcp(to_one, size)


@pytest.mark.parametrize("l2, mode, lcores", [
    ("native", "datagram", 2), ("ether", "datagram", 1), ("native", "connected", 1),
    pytest.param("ether", "connected", 2, marks=full)])
def test_linux_and_an_ethernet_host_talk(guest, l2, mode, lcores):
    copybreak = lcores == 2
    with gateway(guest, *["--copybreak"] * copybreak, l2=l2, mode=mode, lcores=lcores) as net:
        linux, ether = net.linux, net.ether
        assert net.router.expect(r"port 0: link up, MTU (\d+)")[1] == str(linux.mtu())
        assert ("copybreak" in net.router.output()) == copybreak
        for n in range(2):
            linux.ping(IB_ROUTER[n], sizes=[0, payload_for(IB_ROUTER[n], linux.mtu())])
            assert hops(linux, ETHER_HOST[n]) == [IB_ROUTER[n], ETHER_HOST[n]]
            assert hops(ether, IB_HOST[n]) == [ETHER_ROUTER[n], IB_HOST[n]]
        # Without DF the router fragments. Once the host has learnt the MTU, it does so itself.
        linux.ping(ETHER_HOST[0], sizes=[60000], options="-Mdont")
        for address in ETHER_HOST:
            assert discovered_mtu(linux, address) == 1500
            linux.ping(address, sizes=[8000])
        exchange_tcp(linux, IB_HOST, ether, ETHER_HOST)
        counters = net.router.counters()
        assert counters["fragmented"] > 0 and counters["slow_path"] < counters["forwarded"] / 2
        assert counters["drop_malformed"] == 0


@pytest.mark.parametrize("l2, mode", [
    ("native", "datagram"), pytest.param("native", "connected", marks=full),
    pytest.param("ether", "datagram", marks=full)])
def test_the_kernel_is_a_host_on_the_subnet_through_its_mirror(guest, l2, mode):
    linux = guest.hosts[0]
    linux.set_mode(mode)
    attach(linux, IB_HOST, IB_ROUTER)
    linux.flush_neighbours()
    with Namespace() as namespace, Router([*namespace.prefix, *guest.lab.prefix("h1")],
                                          [eal.vdev(l2=l2, mode=mode)],
                                          ["--kernel", "--interrupts"]) as router:
        mirror = Station(namespace.prefix, "gw0")
        # So the router has to find the groups without them.
        namespace.sysctl("net.ipv4.igmp_link_local_mcast_reports", 0)
        wait_for(lambda: mirror.mtu() == linux.mtu(), "the mirror's MTU")
        mirror.add_addresses(*map(with_length, IB_ROUTER))
        exchange_tcp(mirror, IB_ROUTER, linux, IB_HOST, 200_003)
        with mirror.serve("224.0.0.18", "ff02::5"):
            for group in "224.0.0.18", "ff02::5":
                linux.send_udp(group, 100, repeat=True)
        wait_for(lambda: packets.mgid("224.0.0.18") not in guest.lab.groups("h1"), "it to leave")

        namespace.sysctl("net.ipv6.conf.gw0.accept_dad", 1)
        namespace.ip(f"address add {IB_HOST[1]}/64 dev gw0")
        wait_for(lambda: mirror.addresses("dadfailed"), "the duplicate to be seen")
        assert router.counters()["drop_kernel"] == 0


def test_it_leaves_the_link_local_address_of_the_kernels_ib0_alone(guest):
    guid = guest.lab.gid("h1")[8:]
    kernels = ip_text(ip_bytes("fe80::")[:8] + bytes([guid[0] | 2]) + guid[1:])
    with gateway(guest) as net:
        assert not net.linux.reaches(kernels)
        net.linux.ping(net.router.expect(r"port 0: net_ipoib, .* (fe80::\S+),")[1])


def test_path_mtu_is_discovered_towards_infiniband(guest):
    with gateway(guest, "--mtu=0,1300") as net:
        with net.linux.serve():
            # Without clamping, only "too big" lets the stream through.
            for address in IB_HOST:
                net.ether.send_tcp(address, MEGABYTE)
                assert " mtu 1300" in net.ether.ip(f"route get {address}")
        assert net.router.counters()["drop_too_big"] > 0


def test_gro_merges_what_the_ipoib_port_cuts_up_again(guest):
    with gateway(guest, "--gro", "--clamp-mss=1200") as net, net.linux.serve():
        for address in IB_HOST:
            before = net.router.counters()

            def merges():
                net.ether.send_tcp(address, MEGABYTE)
                return (net.router.counters() - before)["gro_packets"]

            wait_for(merges, "a burst of several segments")
        counters = net.router.counters()
        assert counters["gro_segments"] >= 2 * counters["gro_packets"]
        assert counters["mss_clamped"] >= 4
        assert not [name for name in net.linux.errors() if "Csum" in name or "Hdr" in name]


@full
@pytest.mark.parametrize("l2", ["native", "ether"])
def test_networks_of_65520_4092_2044_and_1500_bytes_work_together(guest, l2):
    """Port 0 has a connected-mode host and one that takes no connections. Port 2 has MTU 4092."""
    large = guest.hosts[1].add_child(1)
    try:
        with gateway(guest, *addr_options([], [], LARGE_ROUTER), mode="connected", l2=l2,
                     more_ports=[eal.vdev(1, pkey="0x8001", l2=l2)]) as net:
            net.router.expect("port 2: link up, MTU 4092")
            attach(large, LARGE_HOST, LARGE_ROUTER)
            for address in LARGE_HOST:
                assert discovered_mtu(net.linux, address) == 4092
            for address in ETHER_HOST:
                assert discovered_mtu(large, address) == 1500
            exchange_tcp(net.linux, IB_HOST, large, LARGE_HOST)

            # Linux takes connections in either mode, so another router plays the small host.
            with Router(guest.lab.prefix("h2"), [eal.vdev(l2="native")],
                        [*addr_options(SMALL_HOST), "--interrupts"]):
                for address, router in zip(SMALL_HOST, IB_ROUTER):
                    net.linux.ip(f"route replace {address} via {router}")
                    assert discovered_mtu(net.linux, address) == 2044
                    net.linux.ip(f"route delete {address}")
    finally:
        large.delete()


@full
def test_hosts_follow_a_restarted_router_at_once(guest):
    linux = guest.hosts[0]
    with gateway(guest):
        for address in ETHER_HOST:
            linux.ping(address)
        old = linux.neighbour(IB_ROUTER[0])
    with Gateway(guest.lab, linux):
        for address in IB_ROUTER:
            wait_for(lambda: linux.neighbour(address) not in (old, None), "the announcement")
        for address in ETHER_HOST:
            linux.ping(address)


@full
def test_it_outlives_its_link_going_down(guest):
    with gateway(guest) as net:
        net.linux.ping(ETHER_HOST[0])
        guest.lab.link("h1", False)
        net.router.expect("port 0: link down")
        net.ether.ping(ETHER_ROUTER[0])
        guest.lab.link("h1", True)
        net.linux.flush_neighbours()
        for address in ETHER_HOST:
            net.linux.wait_until_reaches(address)


@full
def test_an_idle_lcore_sleeps_and_packets_wake_it(guest):
    with gateway(guest) as net:
        net.linux.ping(ETHER_HOST[0])
        stat = Path(f"/proc/{net.router.process.pid}/schedstat")
        busy, sleeps = int(stat.read_text().split()[0]), net.router.counters()["sleeps"]
        wait_for(lambda: net.router.counters()["sleeps"] > sleeps + 10, "ten sleeps")
        assert int(stat.read_text().split()[0]) - busy < 100e6
        # Left to its timer of 100 ms, the lcore would delay each answer by about that much.
        output = net.linux.run("ping", "-nq", "-A", "-c20", IB_ROUTER[0]).stdout
        assert float(re.search(r"= ([\d.]+)/", output)[1]) < 50
        assert "has no interrupt" not in net.router.output()
