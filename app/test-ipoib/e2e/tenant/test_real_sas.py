# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""SAs as large subnets have them: slow, busy, hardened, or not OpenSM."""

import time

import pytest

from harness import packets
from harness.kernel import Kernel
from harness.wait import wait_for

PACKET = packets.udp("10.0.0.11", "10.0.0.12")
GROUP = "239.1.2.3"
PATHS, TABLES = "mad_tx.03.01.0035", "mad_tx.03.12.0038"
REPORTS, REPORT_RESPONSES = "mad_rx.03.06.0002", "mad_tx.03.86.0002"
SAQUERY = "/usr/sbin/saquery"
QUOTA = 128
HOSTS = {"umad": "h4", "rdmacm": "h1", "auto": "h1"}


@pytest.fixture
def sa(bed):
    """Changes the SA's settings for one test."""
    changed = set()

    def change(**settings):
        changed.update(settings)
        bed.lab.set("subnet", **settings)
    yield change
    change(**dict.fromkeys(changed, 0))


@pytest.mark.parametrize("control, delay", [
    ("umad", 1300), ("rdmacm", 1300),
    *(pytest.param(name, 10000, marks=pytest.mark.full) for name in ("umad", "auto"))])
def test_a_slow_sa_only_delays_the_link_and_the_first_packets(bed, sa, control, delay):
    peer = bed.port("h2")
    peer.join(GROUP)
    sa(sa_delay_ms=delay)
    port = bed.plug(HOSTS[control], control=control).setup().start(wait=False)
    port.wait_link(timeout=60)
    port.send_to(peer, PACKET)
    port.send_to(GROUP, to_group := packets.udp("10.0.0.11", GROUP))
    assert {frame.packet for frame in peer.receive(2)} == {PACKET, to_group}
    sa(sa_delay_ms=0)


def test_a_join_waits_until_ib0_has_its_own_answer_and_the_kernel_does_not_warn(bed, kernel, sa):
    bed.agent("h1")
    kernel.command("down", "ib0")
    sa(sa_delay_ms=800)
    bed.lab.run("h1", "ip", "link", "set", "ib0", "up")
    assert "control=rdmacm" in bed.port("h1").agent.log()
    assert bed.lab.kernel_warnings() == []


@pytest.mark.parametrize("trouble", ["sa_busy", pytest.param("sa_loss", marks=pytest.mark.full)])
def test_an_sa_that_does_not_serve_for_a_moment_costs_no_packet(bed, sa, control, trouble):
    port, peer = bed.port(bed.new_agent(HOSTS[control]), control=control), bed.port("h2")
    peer.join(GROUP)
    sa(**{trouble: 100})
    port.send_to(peer, PACKET)
    port.send_to(GROUP, to_group := packets.udp("10.0.0.11", GROUP))
    wait_for(lambda: "is slow or busy" in port.agent.log(), "a second without service")
    sa(**{trouble: 0})
    assert {frame.packet for frame in peer.receive(2)} == {PACKET, to_group}
    assert port.xstats()["path_failures"] == port.xstats()["group_join_failures"] == 0


@pytest.mark.full
def test_a_silent_sa_is_given_up_after_more_than_its_queue_time(bed, sa, control):
    port, peer = bed.port(HOSTS[control], control=control), bed.port("h2")
    sa(sa_loss=100)
    start, before = time.monotonic(), bed.lab.counters(HOSTS[control])[PATHS]
    port.send_to(peer, PACKET)
    port.wait_xstat("tx_drop_unresolved")
    assert time.monotonic() - start > 10
    assert 2 <= bed.lab.counters(HOSTS[control])[PATHS] - before <= 12
    sa(sa_loss=0)


def limited_member(make_bed):
    bed = make_bed(hosts=2)
    full = bed.lab.gid("h2")[8:].hex()
    bed.lab.set_partitions(f"Default=0x7fff, ipoib: ALL=limited, SELF=full, 0x{full}=full;",
                           restart=True)
    Kernel(bed.lab, "h1", "10.0.0.1/24")
    return bed


@pytest.mark.full
def test_a_limited_member_on_rdmacm_tells_a_refusal_from_silence(make_bed):
    bed = limited_member(make_bed)
    port = bed.port("h1")
    before = bed.lab.counters("h1")[PATHS]
    port.send_to(packets.link_address(0x48, packets.ip_bytes("fe80::dead")), PACKET)
    port.wait_xstat("tx_drop_unresolved")
    # The query, one that proves that the SA serves, and the first again.
    assert bed.lab.counters("h1")[PATHS] - before == 3


@pytest.mark.full
def test_without_paths_to_groups_rdmacm_assumes_the_default_mtu(bed, sa):
    sa(sa_no_group_paths=1)
    port = bed.port(bed.new_agent("h3"))
    assert port.ipoib().datagram_mtu == 2044 and "taken to be 2048" in port.agent.log()


@pytest.mark.full
def test_without_paths_to_groups_a_limited_member_assumes_it_too(make_bed):
    bed = limited_member(make_bed)
    bed.lab.set("subnet", sa_no_group_paths=1)
    assert bed.port("h1").ipoib().datagram_mtu == 2044


def groups(count, first=0):
    return [f"239.3.{n // 256}.{n % 256}" for n in range(first, first + count)]


def assert_room_is_left(bed, control):
    port = bed.port(bed.new_agent("h1"), control=control)
    for group in groups(QUOTA):
        port.join(group, wait=False)
    wait_for(lambda: "sa_etm_max_num_mcgs" in port.agent.log(), "the limit to be met")
    assert len(bed.lab.groups("h1")) > QUOTA - 24
    # The kernel may have taken a few of its 16 by itself.
    wanted = groups(12, 1000)
    script = f"printf \"address $0 %s/32 dev ib0 autojoin\\n\" {' '.join(wanted)} | ip -b -"
    bed.lab.run("h1", "sh", "-c", script, "add")
    try:
        wait_for(lambda: set(map(packets.mgid, wanted)) <= set(bed.lab.groups("h1")), "ib0's joins")
    finally:
        bed.lab.run("h1", "sh", "-c", script, "delete")
    assert port.link_up()


def test_groups_are_left_for_ib0_where_the_sa_has_a_quota(bed, sa):
    sa(sa_max_groups=QUOTA, sa_drop_tables=1)
    assert_room_is_left(bed, "auto")


@pytest.mark.full
def test_groups_are_left_for_ib0_on_umad_too(make_bed):
    bed = make_bed(hosts=1)
    bed.lab.set("subnet", sa_max_groups=QUOTA, sa_drop_tables=1)
    Kernel(bed.lab, "h1", "10.0.0.1/24", umad=True)
    assert_room_is_left(bed, "umad")


@pytest.mark.full
def test_a_lack_of_multicast_lids_is_not_taken_for_a_quota(make_bed):
    bed = make_bed(multicast_lids=64)
    Kernel(bed.lab, "h1", "10.0.0.1/24")
    port, creator = bed.port("h1"), bed.port("h2")
    for group in groups(48):
        creator.join(group)
    for group in groups(32, 48):
        creator.join(group, wait=False)
    creator.wait_xstat("group_join_failures")
    for group in groups(48):
        port.join(group)


@pytest.mark.full
def test_without_a_quota_there_is_no_limit_beside_ib0(bed):
    port = bed.port("h3")
    before = set(bed.lab.groups())
    for group in groups(200):
        port.join(group, wait=False)
    for group in groups(200):
        port.wait_joined(group)
    assert port.xstats()["group_join_failures"] == 0
    expected = {packets.mgid(group) for group in groups(200)}
    wait_for(lambda: set(bed.lab.groups()) - before - {packets.mgid("ff02::1")} <= expected,
             "the test groups to be left")


def test_alone_we_may_use_the_whole_quota_and_the_log_names_it(bed, sa):
    sa(sa_max_groups=QUOTA)
    port = bed.port(bed.new_agent("h4"))
    for group in groups(QUOTA):
        port.join(group, wait=False)
    wait_for(lambda: "sa_etm_max_num_mcgs" in port.agent.log(), "the message")
    wait_for(lambda: len(bed.lab.groups("h4")) == QUOTA, "the quota to be used")


@pytest.mark.full
def test_few_groups_are_abandoned_where_the_sa_is_hardened(make_bed):
    bed = make_bed(hosts=1)
    bed.lab.set("subnet", sa_max_groups=QUOTA, sa_drop_tables=1)
    Kernel(bed.lab, "h1", "10.0.0.1/24", umad=True)
    port = bed.port("h1", control="umad")
    for group in groups(32):
        port.join(group)
        port.leave(group)
    port.wait_xstat("groups_abandoned", 32)
    port.send_to(GROUP, packets.udp("10.0.0.11", GROUP))
    port.wait_xstat("group_join_failures")
    assert packets.mgid(GROUP) not in bed.lab.groups("h1")


@pytest.mark.full
def test_a_dropped_table_query_is_reported_and_not_repeated_after_each_join(bed, sa):
    sa(sa_drop_tables=1)
    before = bed.lab.counters("h4")[TABLES]
    port = bed.port(bed.new_agent("h4"))
    wait_for(lambda: "enhanced trust model" in port.agent.log(), "the warning")
    for group in groups(8):
        port.join(group)
    assert bed.lab.counters("h4")[TABLES] - before == 1


def test_all_multicast_hears_of_new_groups_without_reading_the_table_again(bed):
    listener, talker = bed.port("h4"), bed.port("h2")
    talker.join("239.5.5.7")
    listener.call("allmulticast_enable")
    listener.wait_joined("239.5.5.7")
    before = bed.lab.counters("h4")
    talker.join("239.5.5.8")
    listener.wait_joined("239.5.5.8")
    during = bed.lab.counters("h4") - before
    assert during[TABLES] == 0 and during[REPORTS] == during[REPORT_RESPONSES] > 0
    listener.close()
    assert "InformInfoRecord" not in bed.lab.run("sm", SAQUERY, "--smkey", 1, "IIR").stdout


def test_all_multicast_finds_new_groups_where_table_queries_are_dropped(bed, sa):
    listener, talker = bed.port("h4"), bed.port("h2")
    sa(sa_drop_tables=1)
    listener.call("allmulticast_enable")
    wait_for(lambda: "InformInfoRecord" in bed.lab.run("sm", SAQUERY, "--smkey", 1, "IIR").stdout,
             "the subscription")
    talker.join("239.5.5.9")
    listener.wait_joined("239.5.5.9")


@pytest.mark.full
def test_all_multicast_warns_of_a_dropped_table_query_and_backs_off(bed, sa):
    port = bed.port("h4")
    sa(sa_drop_tables=1)
    before = bed.lab.counters("h4")[TABLES]
    port.call("allmulticast_enable")
    wait_for(lambda: "all-multicast mode misses" in port.agent.log(), "the warning")
    assert bed.lab.counters("h4")[TABLES] - before == 1


@pytest.mark.full
def test_a_second_port_in_all_multicast_mode_polls(bed):
    first, second, talker = bed.port("h4"), bed.port("h4"), bed.port("h2")
    talker.join("239.5.5.7")
    for port in first, second:
        port.call("allmulticast_enable")
        port.wait_joined("239.5.5.7")
    talker.join("239.5.5.8")
    second.wait_joined("239.5.5.8")
    assert "only by polling" in second.agent.log()


@pytest.mark.full
def test_all_multicast_subscribes_again_after_a_restart_of_the_sm(make_bed):
    bed = make_bed()
    listener, talker = bed.port("h1"), bed.port("h2")
    listener.call("allmulticast_enable")
    bed.lab.sm("restart")
    for group in "239.5.5.7", "239.5.5.8":
        talker.join(group)
        listener.wait_joined(group)


def test_auto_joins_through_umad_when_the_kernel_no_longer_can(bed, kernel):
    port, sender = bed.port("h1"), bed.port("h2")
    kernel.command("down", "ib0")
    joins = port.xstats()["group_joins"]
    bed.lab.fault("h1", "reregister")
    port.wait_xstat("group_joins", joins + 3)
    port.join(GROUP)
    sender.send_to(GROUP, packet := packets.udp("10.0.0.12", GROUP))
    port.expect(lambda frame: frame.packet == packet)
    assert port.link_up()
