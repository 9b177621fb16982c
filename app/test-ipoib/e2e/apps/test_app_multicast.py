# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The ways to receive a group: the MAC list, snooping, the API and all-multicast."""

import errno

import pytest

from harness import packets
from harness.linux import Station
from harness.wait import wait_for

GROUPS = [pytest.param("239.129.2.3", id="ipv4"), pytest.param("ff02::1:3", id="ipv6")]


def source_for(group):
    return "fe80::1" if ":" in group else "10.0.0.1"


def hears(listener, talker, group):
    packet = packets.udp(source_for(group), group, b"to the group")
    talker.send_to(group, packet)
    return listener.expect(lambda m: m.packet == packet).destination == packets.group_mac(group)


def attached(bed, host):
    return {each.mgid for each in bed.lab.objects(host)}


@pytest.mark.parametrize("group", [*GROUPS, "224.1.2.3", "ff02::1:ff12:3456"])
def test_mac_list_joins_and_leaves(bed, group):
    listener, talker = bed.port("h1"), bed.port("h2")
    listener.set_multicast_list(packets.group_mac(group))
    listener.wait_joined(group)
    assert hears(listener, talker, group)
    listener.set_multicast_list()
    wait_for(lambda: packets.mgid(group) not in attached(bed, "h1"), "the group to be detached")


@pytest.mark.parametrize("group", ["232.200.2.3", "ff3e:30:2001:db8:1:2:3:4"])
def test_reports_join_and_leave_groups_that_no_mac_implies(bed, group):
    listener, talker = bed.port("h1"), bed.port("h2")
    routers = "ff02::16" if ":" in group else "224.0.0.22"
    listener.send_to(routers, packets.report(source_for(group), group))
    listener.wait_joined(group)
    assert hears(listener, talker, group)
    listener.send_to(routers, packets.report(source_for(group), group, join=False))
    listener.wait_joined(group, False)


def test_group_stays_while_another_bridged_host_wants_it(bed):
    bridge = bed.port("h1")
    bridge.call("promiscuous_enable")

    def report(host, group, join):
        bridge.send(packets.ether(packets.group_mac("224.0.0.22"), bytes([2, 0, 0, 0, 0xbb, host]),
                                  packets.report(f"10.0.0.{host}", group, join)))
    report(1, "239.1.1.1", True)
    report(2, "239.1.1.1", True)
    bridge.wait_joined("239.1.1.1")
    report(1, "239.1.1.1", False)
    # Reports are handled in order.
    report(1, "239.1.1.2", True)
    bridge.wait_joined("239.1.1.2")
    assert bridge.joined("239.1.1.1")
    report(2, "239.1.1.1", False)
    bridge.wait_joined("239.1.1.1", False)


@pytest.mark.parametrize("group", GROUPS)
def test_api_join_outlives_the_mac_list_and_a_restart(bed, group):
    listener, talker = bed.port("h1"), bed.port("h2")
    listener.join(group)
    listener.set_multicast_list(packets.group_mac(group))
    listener.set_multicast_list()
    listener.stop()
    listener.start().wait_joined(group)
    assert hears(listener, talker, group)
    listener.leave(group)
    listener.wait_joined(group, False)
    for call, address, code in ((listener.leave, group, errno.ENOENT),
                                (listener.join, source_for(group), errno.EINVAL)):
        with pytest.raises(OSError) as caught:
            call(address)
        assert caught.value.errno == code


def test_all_multicast_joins_the_subnets_groups_and_promiscuous_does_not(bed):
    listener, talker = bed.port("h1"), bed.port("h2")
    talker.join("239.5.5.5")
    talker.join("ff05::5")
    listener.call("promiscuous_enable")
    listener.join("239.5.5.6")
    assert not listener.joined("239.5.5.5") and not listener.joined("ff05::5")

    listener.call("allmulticast_enable")
    for group in ("239.5.5.5", "ff05::5"):
        listener.wait_joined(group)
        assert hears(listener, talker, group)
    listener.call("allmulticast_disable")
    listener.wait_joined("239.5.5.5", False)
    assert listener.joined("239.5.5.6")


def test_sockets_behind_the_port_and_on_linux_share_groups(subnet, linux):
    l1, _ = linux
    l1.add_addresses("10.0.0.101/24", "2001:db8::101/64")
    ours = Station(subnet.stack(subnet.port("h1"), "10.0.0.1/24", "2001:db8::1/64").prefix, "ib0")
    for listener, talker, groups in ((ours, l1, ["232.9.9.1", "ff35::1:9:1"]),
                                     (l1, ours, ["232.9.9.2", "ff35::1:9:2"])):
        with listener.serve(*groups):
            for group in groups:
                talker.send_udp(group, 1000, repeat=True)
