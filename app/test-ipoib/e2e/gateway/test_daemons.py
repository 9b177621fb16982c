# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Debian's unmodified daemons on the mirrors of a pair of gateways, on both sides."""

import pytest

from harness.lab import Lab
from harness.linux import LinuxGuest, Station
from harness.netns import tcp_transfer
from harness.pair import SERVER, Pair, stock
from harness.router import IB_HOST, IB_ROUTER, attach
from harness.wait import wait_for

pytestmark = pytest.mark.full

OSPF = "".join(f"""
interface {name}
 ip ospf area 0
 ip ospf hello-interval 1
 ip ospf dead-interval 8
 ipv6 ospf6 area 0
 ipv6 ospf6 hello-interval 1
 ipv6 ospf6 dead-interval 8
exit
""" for name in ("ipoib", "ether")) + """
interface lo
 ip address 10.255.0.11/32
 ipv6 address 2001:db8:ff::11/128
 ip ospf area 0
 ipv6 ospf6 area 0
exit
router ospf
 ospf router-id 10.255.0.11
exit
router ospf6
 ospf6 router-id 10.255.0.11
exit
router bgp 65001
 neighbor inner peer-group
 neighbor inner remote-as 65001
 bgp listen range 192.0.2.0/24 peer-group inner
 address-family ipv4 unicast
  neighbor inner activate
 exit-address-family
exit
"""


@pytest.fixture(scope="module")
def site():
    with Lab(hosts=2) as lab, LinuxGuest(lab) as guest, Pair(
            lab, OSPF, ["bgpd", "ospfd", "ospf6d"]) as pair:
        attach(guest.hosts[0], IB_HOST, IB_ROUTER)
        pair.wait_for_master(pair.gateways[0])
        yield pair, guest.hosts[0]
        assert lab.diagnoses() == []


def test_bgp_brings_the_routes_that_transit_takes(site):
    pair, linux = site
    before = pair.gateways[0].router.counters()
    with Station(pair.server.prefix, "eth0").serve():
        for address in SERVER:
            linux.send_tcp(address, 1_000_003)
    counted = pair.gateways[0].router.counters() - before
    assert counted["forwarded"] > 1400 and counted["to_kernel"] < counted["forwarded"] / 4


@pytest.mark.parametrize("loopback", ["10.255.0.12", "2001:db8:ff::12"])
def test_ospf_finds_the_other_gateway_on_both_sides_and_makes_a_multipath_route(site, loopback):
    pair, _ = site
    first, second = pair.gateways

    def hops():
        words = first.router.ask(f"/l3fwd/route,{loopback}")["route"].split(" multipath ")
        return len(words) == 2 and sorted(hop.split()[0] for hop in words[1].split(", "))

    assert wait_for(hops, "a route over both links", 120) == ["0", "1"]
    tcp_transfer(first.namespace, second.namespace, loopback, 300_000)


def test_bgp_runs_over_ipoib(site):
    first, second = site[0].gateways
    first.daemons.configure("router bgp 65001", "neighbor 192.0.2.12 peer-group inner")
    wait_for(lambda: second.daemons.show("bgp neighbors").get("192.0.2.11", {}).get("bgpState")
             == "Established", "the session", 60)


def test_a_linux_host_gets_its_address_through_a_dhcp_relay(site):
    pair, linux = site
    relay = pair.gateways[0].namespace.spawn(*stock("usr/sbin/dhcrelay"), "-d", "--no-pid",
                                             "-id", "ipoib", "-iu", "ether", SERVER[0])
    with Station(pair.server.prefix, "eth0").dnsmasq(
            "--dhcp-range=192.0.2.50,192.0.2.50,255.255.255.0"), linux.dhcp_client():
        assert linux.lease() == "192.0.2.50"
    relay.kill()
