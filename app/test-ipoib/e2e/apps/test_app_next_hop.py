# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Guests behind a promiscuous port that are the gateways of InfiniBand nodes."""

import ipaddress
import itertools
from functools import partial

import pytest

from harness import apps, packets
from harness.linux import Station
from harness.remote import BROADCAST, Wire
from harness.wait import wait_for

SYN = 2
ROUTER, SOLICITED_OVERRIDE = 0x80, 0x60
ALL_NODES = "ff02::1"


def mac(guest):
    return packets.mac(f"02:00:00:00:bb:{guest:02x}")


class Subnet:
    """A bridge with numbered guests, and scripted nodes, in one version of IP."""

    def __init__(self, bed, wire, v6, **options):
        self.wire, self.v6, self.port = wire, v6, bed.port("h1", **options)
        self.port.call("promiscuous_enable")
        self.macs = {}

    def guest(self, number):
        return f"2001:db8::{number:x}" if self.v6 else f"10.0.0.{number}"

    def node(self, number):
        return f"2001:db8::1:{number:x}" if self.v6 else f"10.0.1.{number}"

    def far(self, network, host=1):
        return f"2001:db8:{network:x}00::{host:x}" if self.v6 else f"172.{network}.0.{host}"

    def mac(self, guest):
        return mac(guest) if guest else self.port.mac

    def send(self, guest, node, packet):
        self.port.send(packets.ether(self.macs[node], self.mac(guest), packet))

    def resolve(self, node, guest, router=True, broadcast=False):
        """Guest 0 is the application. Only IPv6 tells whether one is a router."""
        remote, asker, asked = self.wire.node(node), self.node(node), self.guest(guest or 254)
        own = self.mac(guest)
        if self.v6:
            question = packets.solicitation(remote.address, asker, asked)
            answer = packets.advertisement(own, asked, asker, SOLICITED_OVERRIDE | ROUTER * router)
        else:
            question = packets.arp(1, remote.address, asker, asked)
            answer = packets.arp(2, own, asked, asker)
        remote.send(BROADCAST if broadcast else self.port, question)
        self.macs[node] = self.port.receive()[0].source
        self.send(guest, node, answer)
        self.next_unicast()

    def next_unicast(self):
        while (sent := self.wire.receive()).dgid and sent.dgid[0] == 0xff:
            pass
        return sent.payload[4:]

    def forward(self, guest, node, source):
        hosts = self.port.xstats()["hosts"]
        self.send(guest, node, packets.udp(source, self.node(node)))
        self.next_unicast()
        self.port.wait_xstat("hosts", hosts + 1)

    def refuse(self, guest, node, address):
        self.send(guest, node, packets.icmp(self.guest(guest), self.node(node), 1 if self.v6 else 3,
                                            bytes(4) + packets.udp(self.node(node), address)))

    def receiver(self, node, address, make=packets.udp):
        self.wire.node(node).send(self.port, make(self.node(node), address))
        destination = self.port.receive()[0].destination
        return 0 if destination == self.port.mac else destination[-1]


@pytest.fixture(params=["IPv4", "IPv6"])
def net(bed, request):
    with Wire(bed) as wire:
        yield Subnet(bed, wire, request.param == "IPv6")


def test_each_node_gets_the_gateway_that_it_has_resolved(net):
    """The last two IPv6 addresses share a key in the table."""
    gateways = {1: 2, 2: 0, 3: 0x01, 4: 0x81}
    for node, guest in gateways.items():
        net.resolve(node, guest)
    assert {node: net.receiver(node, net.far(16)) for node in gateways} == gateways
    net.forward(2, 1, net.far(16))
    assert {node: net.receiver(node, net.far(16)) for node in gateways} == gateways


def test_node_that_has_resolved_nothing_reaches_no_guest(net):
    net.resolve(1, 1)
    assert net.receiver(2, net.far(16)) == 0


def test_node_learns_its_gateway_from_the_gateways_question(net):
    remote, node, guest = net.wire.node(1), net.node(1), net.guest(1)
    question, answer = (
        (packets.solicitation(mac(1), guest, node, ALL_NODES),
         packets.advertisement(remote.address, node, guest, SOLICITED_OVERRIDE)) if net.v6 else
        (packets.arp(1, mac(1), guest, node), packets.arp(2, remote.address, node, guest)))
    net.port.send(packets.ether(packets.group_mac(ALL_NODES if net.v6 else BROADCAST), mac(1),
                                question))
    net.wire.receive()
    remote.send(net.port, answer)
    net.port.receive()
    wait_for(lambda: net.receiver(1, net.far(16)) == 1, "the gateway to be known")


def test_steering_a_node_to_its_queue_names_no_gateway(bed):
    with Wire(bed) as wire:
        net = Subnet(bed, wire, False, rx_queues=2, rx_spread="peer")
        for node in (1, 2):
            net.resolve(node, 1)
        net.port.send(packets.ether(packets.group_mac(BROADCAST), mac(2),
                                    packets.arp(1, mac(2), net.guest(2), net.node(3))))
        assert packets.parse_arp(net.next_unicast()).sender_ip == net.guest(2)
        assert [net.receiver(node, net.far(16)) for node in (1, 2)] == [1, 1]


@pytest.mark.parametrize("net", ["IPv6"], indirect=True)
def test_router_advertisement_names_a_gateway(net):
    net.resolve(1, 2, router=False)
    net.port.send(packets.ether(packets.group_mac(ALL_NODES), mac(1), packets.icmp(
        "fe80::1", ALL_NODES, 134, b"\x40\0\7\x08" + bytes(8) + packets.nd_option(1, mac(1)),
        ttl=255)))
    wait_for(lambda: net.receiver(1, net.far(16)) == 1, "the gateway to be known")


def test_router_outlasts_the_other_guests_that_a_node_talks_to(net):
    net.resolve(1, 1)
    net.forward(1, 1, net.far(16))
    for guest in range(2, 20):
        net.resolve(1, guest, router=False)
        assert net.receiver(1, net.far(200)) == 1


@pytest.mark.parametrize("net", ["IPv4"], indirect=True)
def test_guest_with_a_second_address_is_no_router(net):
    net.resolve(1, 1)
    net.resolve(1, 2)
    net.forward(1, 1, net.far(16))
    net.forward(2, 1, net.guest(3))
    net.send(2, 1, packets.arp(2, mac(2), net.guest(3), net.node(1)))
    wait_for(lambda: net.receiver(1, "192.0.2.1") == 1, "the router to be preferred")


def test_node_with_two_routes_gets_the_router_that_is_nearest(net):
    for guest, network in ((1, 16), (2, 200)):
        net.resolve(1, guest)
        net.forward(guest, 1, net.far(network))
    for guest in (1, 2):
        net.resolve(1, guest)
        assert [net.receiver(1, net.far(network, host)) for network in (16, 200)
                for host in (1, 2)] == [1, 1, 2, 2]


def test_gateway_that_was_just_resolved_is_meant_unless_it_was_wanted_itself(net):
    net.wire.mlid(BROADCAST)
    net.resolve(1, 1)
    net.forward(1, 1, net.far(16))

    def first_packet_goes_to_the_new_gateway():
        net.resolve(1, 2, broadcast=True)
        return net.receiver(1, net.far(16, 2)) == 2
    wait_for(first_packet_goes_to_the_new_gateway, "a packet soon after its question")
    net.resolve(1, 2, broadcast=True)
    assert [net.receiver(1, to) for to in (net.guest(2), net.far(16, 2))] == [2, 1]


def test_gateway_address_moves_to_another_guest(net):
    net.resolve(1, 1)
    net.forward(1, 1, net.far(16))
    net.send(2, 1, packets.advertisement(mac(2), net.guest(1), net.node(1), ROUTER | 0x20)
             if net.v6 else packets.arp(2, mac(2), net.guest(1), net.node(1)))
    net.next_unicast()
    assert [net.receiver(1, net.far(16, host)) for host in (1, 2)] == [2, 2]


@pytest.mark.parametrize("opening", [packets.echo_request, partial(packets.tcp, flags=SYN)],
                         ids=["ping", "SYN"])
def test_unanswered_opening_is_tried_on_another_guest_and_moves_nothing_else(net, opening):
    net.resolve(1, 1)
    net.resolve(1, 2)
    assert net.receiver(1, net.far(16), opening) == 2
    wait_for(lambda: net.receiver(1, net.far(16), opening) == 1, "the other guest's turn")
    assert net.receiver(1, net.far(16)) == 2
    net.forward(1, 1, net.far(16))
    assert net.receiver(1, net.far(16)) == 1


def test_application_that_routes_loses_only_a_syn_that_is_repeated(net):
    net.resolve(1, 0)
    net.resolve(1, 1, router=False)
    syn, numbers = partial(packets.tcp, flags=SYN), itertools.count(2)

    def repeated_syn_moves():
        for new in packets.echo_request, partial(syn, seq=next(numbers)):
            assert net.receiver(1, net.far(16), new) == 0
        return net.receiver(1, net.far(16), partial(syn, seq=1)) == 1
    wait_for(repeated_syn_moves, "the guest's turn")
    assert net.receiver(1, net.far(16), packets.echo_request) == 0


def test_router_without_a_route_gives_way_and_only_the_first_error_is_withheld(net):
    net.resolve(1, 1)
    net.refuse(1, 1, net.far(16))
    assert packets.parse_ip(net.next_unicast()).src == net.guest(1)
    net.resolve(1, 2)
    net.refuse(2, 1, net.far(16))
    net.port.wait_xstat("tx_drop_wrong_router", 1)
    assert [net.receiver(1, net.far(network)) for network in (16, 200)] == [1, 2]
    net.refuse(1, 1, net.far(16))
    assert packets.parse_ip(net.next_unicast()).src == net.guest(1)


def test_linux_opens_connections_through_two_guests_of_open_vswitch(subnet, linux):
    """It has talked to both guests before, so its questions tell nothing."""
    host = linux[0]
    host.add_addresses("10.0.0.101/24", "2001:db8::101/64")
    with apps.OpenVswitch(subnet, "h1") as switch:
        routes = []
        for n in (1, 2):
            guest, far = subnet.namespace(), subnet.namespace()
            apps.cable(guest, "eth1", far, "eth0")
            guest.sysctl("net.ipv4.ip_forward", 1)
            guest.sysctl("net.ipv6.conf.all.forwarding", 1)
            switch.plug(f"10.0.0.{n}/24", f"2001:db8::{n}/64", namespace=guest)
            for gateway, network in ((f"10.0.0.{n}", f"172.{n}.0.0/24"),
                                     (f"2001:db8::{n}", f"2001:db8:{n}::/64")):
                prefix = ipaddress.ip_network(network)
                guest.configure("eth1", f"{prefix[1]}/{prefix.prefixlen}")
                far.configure("eth0", f"{prefix[2]}/{prefix.prefixlen}")
                far.ip(f"route add default via {prefix[1]}")
                host.ip(f"route add {network} via {gateway}")
                host.ping(gateway)
                routes.append((far, str(prefix[2])))
        for far, address in routes:
            with Station(far.prefix, "eth0").serve():
                host.send_tcp(address, 20_000)
