# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Further MACs of one port, and one MAC for several ports."""

import errno

import pytest

from harness import packets
from harness.port import bond
from harness.wait import wait_for

VIRTUAL = packets.mac("00:00:5e:00:01:07")
SHARED = "02:00:00:00:dd:01"
BROADCAST = b"\xff" * 6
VRRP = 112


def announce(router, address, source):
    """What a router says when it becomes the master. SOURCE is the frame's source MAC."""
    if ":" in address:
        router.send(packets.ether(packets.group_mac("ff02::1"), source,
                                  packets.advertisement(VIRTUAL, address, "ff02::1", 0xa0)))
    else:
        router.send(packets.ether(BROADCAST, source, packets.arp(1, VIRTUAL, address, address)))


def mac_of_packet_for(address, host, to, router):
    packet = packets.udp("fd00::9" if ":" in address else "10.0.0.9", address)
    host.send_to(to, packet)
    return router.expect(lambda m: m.packet == packet).destination


@pytest.mark.parametrize("address, other", [("10.0.0.100", "10.0.0.1"), ("fe80::100", "fe80::1")])
@pytest.mark.parametrize("from_virtual", [False, True])
def test_a_virtual_router_s_address_moves_with_its_mac(bed, address, other, from_virtual):
    routers, host = [bed.port("h1"), bed.port("h2")], bed.port("h3")
    for master in routers:
        master.call("add_mac", mac=VIRTUAL)
        announce(master, address, VIRTUAL if from_virtual else master.mac)
        gateway = host.receive()[0].source
        routers[master is routers[0]].receive()
        assert host.peer_address(gateway) == master.address
        assert mac_of_packet_for(address, host, gateway, master) == VIRTUAL
        assert mac_of_packet_for(other, host, gateway, master) == master.mac
        master.stop()
        master.start().call("promiscuous_disable")
        assert mac_of_packet_for(address, host, gateway, master) == VIRTUAL
        master.call("remove_mac", mac=VIRTUAL)
        assert mac_of_packet_for(address, host, gateway, master) == master.mac


def test_a_mac_that_was_not_added_gets_nothing(bed):
    router, host = bed.port("h1"), bed.port("h2")
    router.call("add_mac", mac=packets.mac("00:00:5e:00:01:08"))
    announce(router, "10.0.0.100", VIRTUAL)
    assert mac_of_packet_for("10.0.0.100", host, host.receive()[0].source, router) == router.mac


def test_a_configured_address_keeps_the_port_s_mac(bed):
    router, host = bed.port("h1", ip="10.0.0.100"), bed.port("h2")
    router.call("add_mac", mac=VIRTUAL)
    announce(router, "10.0.0.100", VIRTUAL)
    assert mac_of_packet_for("10.0.0.100", host, host.receive()[0].source, router) == router.mac
    router.call("remove_mac", mac=VIRTUAL)
    assert answers(host, "10.0.0.100") == router.address


def test_vrrp_advertisements_pass_between_routers(bed):
    master, backup = bed.port("h1"), bed.plug("h2").setup()
    group = packets.group_mac("224.0.0.18")
    master.call("add_mac", mac=VIRTUAL)
    backup.call("add_mac", mac=group)
    backup.start().wait_joined("224.0.0.18")
    advertisement = packets.ip("10.0.0.1", "224.0.0.18", VRRP, bytes(12), ttl=255)
    master.send(packets.ether(group, VIRTUAL, advertisement))
    frame = backup.receive()[0]
    assert (frame.destination, frame.packet) == (group, advertisement)


def test_added_and_listed_groups_do_not_displace_each_other(bed):
    port = bed.port("h1")
    added, listed, both = groups = "224.0.0.18", "224.0.0.5", "224.0.0.6"
    for group in added, both:
        port.call("add_mac", mac=packets.group_mac(group))
    port.set_multicast_list(packets.group_mac(listed), packets.group_mac(both))

    def wait_until_in(*wanted):
        wait_for(lambda: set(filter(port.joined, groups)) == set(wanted), f"the groups {wanted}")
    wait_until_in(*groups)
    port.call("remove_mac", mac=packets.group_mac(both))
    with pytest.raises(OSError):
        port.set_multicast_list(VIRTUAL)
    wait_until_in(*groups)
    port.set_multicast_list()
    wait_until_in(added)
    port.call("remove_mac", mac=packets.group_mac(added))
    wait_until_in()


def test_as_many_macs_as_are_advertised(bed):
    port, host = bed.plug("h1"), bed.port("h2")
    macs = [bytes([2, 1, 0, 0, 0, n]) for n in range(1, port.info()["max_mac_addrs"])]
    for mac in [port.mac, *macs]:
        port.call("add_mac", mac=mac)
    with pytest.raises(OSError) as error:
        port.call("add_mac", mac=VIRTUAL)
    assert error.value.errno == errno.ENOSPC
    addresses = [f"10.0.1.{mac[5]}" for mac in macs]
    port.setup().start().send(*(packets.ether(BROADCAST, mac, packets.arp(1, mac, address, address))
                                for mac, address in zip(macs, addresses)))
    host.send_to(host.receive(len(macs))[0].source,
                 *(packets.udp("10.0.0.9", address) for address in addresses))
    assert [frame.destination for frame in port.receive(len(macs))] == macs


def answers(host, address):
    """The link address of the port that answers ARP for ADDRESS."""
    host.send_to("255.255.255.255", packets.arp(1, host.mac, "10.0.0.9", address))
    reply = host.expect(lambda m: m.ether_type == packets.ARP and m.destination == host.mac and
                        packets.parse_arp(m.packet).sender_ip == address)
    return host.peer_address(reply.source)


def test_a_router_s_ports_share_a_mac_and_keep_their_addresses(bed):
    ports = {address: bed.port("h1", ip=address) for address in ("10.0.0.1", "10.0.0.2")}
    host = bed.port("h2")
    for port in ports.values():
        port.set_mac(packets.mac(SHARED))
    for address, port in ports.items():
        assert port.xstats()["takeovers"] == 0
        assert answers(host, address) == port.address


def test_a_bond_fails_over_within_itself_beside_another_with_its_mac(bed):
    bonds = {address: (bed.plug("h1", ip=address, mac=SHARED), bed.plug("h1"))
             for address in ("10.0.0.1", "10.0.0.2")}
    host = bed.port("h2")
    for members in bonds.values():
        made = bond(*members, mac=SHARED)
        made.call("add_mac", mac=VIRTUAL)
        made.setup(lsc=True).start()
    (failed, backup), others = bonds.values()
    for member in failed, backup:
        member.wait_link()
    failed.call("set_link_down")
    backup.wait_xstat("takeovers")
    assert answers(host, "10.0.0.1") == backup.address
    assert answers(host, "10.0.0.2") in [member.address for member in others]
