# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Groups that only the SA can name: those of the MAC list, and of all-multicast mode."""

import pytest

from harness import packets
from harness.wait import wait_for

# A dedicated host, root on a shared one, and a user there.
HOSTS = {"umad": "h4", "both": "h1", "rdmacm": "h3"}
PREFIX_BASED = "ff3e:30:2001:db8::1234"
TABLES = "mad_tx.03.12.0038"
HINT = "rte_pmd_ipoib_group_join()"


def subscribe(port, *groups):
    port.set_multicast_list(*map(packets.group_mac, groups))


def assert_hears(listener, talker, group):
    packet = packets.udp("fd00::2" if ":" in group else "10.0.0.2", group)

    def arrives():
        talker.send_to(group, packet)
        return any(frame.packet == packet for frame in listener.poll(1, 0.1))
    wait_for(arrives, f"a packet of {group}")


def groups_with_mac_of(bed, group):
    """As the SA has them."""
    return {mgid for mgid in bed.lab.groups() if mgid[-2:] == packets.mgid(group)[-2:]}


@pytest.mark.parametrize("back_end", HOSTS)
def test_a_mac_brings_its_groups_as_they_appear_and_creates_no_others(bed, back_end):
    listener, talker = bed.port(HOSTS[back_end]), bed.port("h2")
    early, late = "233.182.12.111", "232.1.2.4"
    talker.join(early)
    subscribe(listener, early, late)
    assert_hears(listener, talker, early)
    assert_hears(listener, talker, late)
    for group in early, late:
        wait_for(lambda: len(groups_with_mac_of(bed, group)) == 4, "the group and the likely three")
    assert listener.xstats()["group_join_failures"] == 0
    subscribe(listener)
    talker.close()
    wait_for(lambda: not groups_with_mac_of(bed, early) | groups_with_mac_of(bed, late),
             "the groups to go")


@pytest.mark.parametrize("back_end", HOSTS)
def test_an_ipv6_group_is_found_or_else_the_log_names_the_call(bed, back_end):
    listener, talker = bed.port(bed.new_agent(HOSTS[back_end])), bed.port("h2")
    talker.join(PREFIX_BASED)
    plain = ["ff05::1:3", "ff02::fb", "ff02::1:ff00:7"]
    subscribe(listener, *plain)
    assert HINT not in listener.agent.log()
    subscribe(listener, *plain, PREFIX_BASED)
    if back_end != "rdmacm":
        assert_hears(listener, talker, PREFIX_BASED)
    assert (HINT in listener.agent.log()) == (back_end == "rdmacm")


def test_a_mac_finds_its_group_where_table_queries_are_dropped(bed):
    listener, talker = bed.port("h4"), bed.port("h2")
    talker.join("232.1.2.5")
    bed.lab.set("subnet", sa_drop_tables=1)
    try:
        subscribe(listener, "232.1.2.5")
        assert_hears(listener, talker, "232.1.2.5")
    finally:
        bed.lab.set("subnet", sa_drop_tables=0)


def test_macs_that_are_added_one_by_one_share_the_readings_of_the_table(bed):
    listener, talker = bed.port("h4"), bed.port("h2")
    groups = [f"232.3.0.{n}" for n in range(1, 21)]
    talker.join(groups[-1])
    before = bed.lab.counters("h4")
    for count in range(len(groups)):
        subscribe(listener, *groups[:count + 1])
    listener.wait_joined(groups[-1])
    assert (bed.lab.counters("h4") - before)[TABLES] < len(groups) / 2


@pytest.mark.parametrize("back_end", ["umad", "both"])
@pytest.mark.parametrize("mode", ["mac", "allmulticast"])
def test_a_found_group_is_not_kept_alive_and_is_heard_when_it_is_back(bed, back_end, mode):
    listener, talker = bed.port(HOSTS[back_end]), bed.port("h2")
    group = "232.6.6.6"
    if mode == "mac":
        subscribe(listener, group)
    else:
        listener.call("allmulticast_enable")
    talker.join(group)
    listener.wait_joined(group)
    talker.leave(group)
    wait_for(lambda: packets.mgid(group) not in bed.lab.groups(), "the group to be deleted")
    listener.wait_joined(group, False)
    # It takes the multicast LID that has become free.
    talker.join("239.6.6.7")
    assert_hears(listener, talker, group)


@pytest.mark.parametrize("back_end", ["umad", "both"])
def test_a_found_group_goes_when_the_port_itself_was_its_last_real_member(bed, back_end):
    listener, talker = bed.port(HOSTS[back_end]), bed.port("h2")
    group = "232.6.6.8"
    listener.join(group)
    subscribe(listener, group)
    wait_for(lambda: len(groups_with_mac_of(bed, group)) == 4, "the likely groups")
    listener.leave(group)
    wait_for(lambda: packets.mgid(group) not in bed.lab.groups(), "the group to be deleted")
    listener.wait_joined(group, False)
    assert_hears(listener, talker, group)


@pytest.mark.parametrize("back_end", ["umad", "rdmacm"])
def test_the_last_member_that_leaves_and_goes_on_sending_is_heard(bed, back_end):
    talker, listener = bed.port(HOSTS[back_end]), bed.port("h2")
    group = "239.6.7.1"
    talker.join(group)
    talker.send_to(group, packets.udp("10.0.0.2", group))
    talker.wait_xstat("rx_drop_own_multicast", poll=True)
    joins = talker.xstats()["group_joins"]
    talker.leave(group)
    talker.wait_xstat("group_joins", joins + 1)
    listener.join(group)
    assert packets.mgid(group) in bed.lab.groups(HOSTS[back_end])
    assert_hears(listener, talker, group)
    talker.close()
    listener.close()
    wait_for(lambda: packets.mgid(group) not in bed.lab.groups(), "the group to be deleted")


def test_a_senders_join_does_not_overtake_the_leave_that_the_kernel_has_queued(bed):
    talker = bed.port(HOSTS["rdmacm"])
    for number in range(1, 21):
        group = f"239.6.8.{number}"
        talker.join(group)
        talker.send_to(group, packets.udp("10.0.0.2", group))
        talker.wait_xstat("rx_drop_own_multicast", number, poll=True)
        joins = talker.xstats()["group_joins"]
        talker.leave(group)
        talker.wait_xstat("group_joins", joins + 1)
        assert packets.mgid(group) in bed.lab.groups(HOSTS["rdmacm"]), number


@pytest.mark.parametrize("back_end", HOSTS)
def test_an_added_mac_finds_its_group_and_again_after_a_restart_of_the_sm(bed, back_end):
    listener, talker = bed.port(HOSTS[back_end]), bed.port("h2")
    group = "232.1.2.7"
    talker.join(group)
    listener.call("add_mac", mac=packets.group_mac(group))
    listener.wait_joined(group)
    bed.lab.sm("restart")
    wait_for(lambda: packets.mgid(group) in bed.lab.groups(HOSTS[back_end]), "the new join")
    assert_hears(listener, talker, group)
    listener.call("remove_mac", mac=packets.group_mac(group))
    wait_for(lambda: packets.mgid(group) not in bed.lab.groups(HOSTS[back_end]), "the leave")
