# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Memberships belong to the InfiniBand port: who may end them, and who must."""

import errno

import pytest

from harness import packets
from harness.kernel import Kernel
from harness.wait import wait_for

SHARED, OURS, SENT_TO = "239.1.0.1", "239.1.0.2", "239.1.0.3"
ABANDONED_MAX = 256
LEAVES = "mad_tx.03.15.0038"


def send(port, group):
    port.send_to(group, packet := packets.udp("10.0.0.11", group))
    return packet


def assert_hears(port, sender, group):
    packet = send(sender, group)
    port.expect(lambda frame: frame.packet == packet)


def assert_ib0_hears(kernel, sender, *groups):
    """By the SA's word and by traffic."""
    assert set(kernel.groups()) <= set(kernel.lab.groups(kernel.host))
    for group in groups:
        before = kernel.groups()[packets.mgid(group)]
        send(sender, group)
        wait_for(lambda: kernel.groups()[packets.mgid(group)] > before, f"ib0 to hear {group}")


def use_groups(bed, port, host):
    """Makes the port a full member of two groups and a sender to a third."""
    port.join(SHARED)
    port.join(OURS)
    send(port, SENT_TO)
    wait_for(lambda: packets.mgid(SENT_TO) in bed.lab.groups(host), "the send-only join")


def end(port, how):
    if how == "leave":
        for group in SHARED, OURS:
            port.leave(group)
            port.wait_joined(group, False)
        # Requests go out in order, so the leaves are through when a later join is.
        port.join("239.1.0.4")
    elif how == "close":
        port.close()
    elif how == "exit":
        port.agent.close()
    else:
        port.agent.kill()


@pytest.fixture
def joined_kernel(kernel):
    kernel.command("join", "ib0", SHARED)
    yield kernel
    kernel.command("leave", "ib0", SHARED)


@pytest.mark.parametrize("how", ["leave", "close", "exit", "crash"])
def test_ib0_is_never_cut_off(bed, joined_kernel, control, how):
    port = bed.port(bed.new_agent("h1"), control=control)
    use_groups(bed, port, "h1")
    end(port, how)
    if how == "crash":
        # Nor by the next start's clearing up.
        bed.port("h1", control=control).close()
    assert_ib0_hears(joined_kernel, bed.port("h2"), "255.255.255.255", "224.0.0.1", SHARED)


@pytest.mark.full
def test_an_ib0_in_another_network_namespace_is_not_cut_off(make_bed):
    bed = make_bed(hosts=2)
    kernel = Kernel(bed.lab, "h1", "10.0.0.1/24", umad=True)
    kernel.command("hide", "ib0")
    leaves = bed.lab.counters("h1")[LEAVES]  # Linux leaves its groups as it moves.
    port = bed.port("h1")
    assert "control=umad, as the kernel's interface is in another network" in port.agent.log()
    port.close()
    assert bed.lab.counters("h1")[LEAVES] == leaves
    assert_ib0_hears(kernel, bed.port("h2"), "255.255.255.255", "224.0.0.1")


@pytest.mark.parametrize("how", ["close", "crash"])
def test_rdmacm_leaves_nothing_of_ours_beside_ib0(bed, tenant_site, how):
    kernel = tenant_site[1]["h3"]
    port = bed.port(bed.new_agent("h3"))
    use_groups(bed, port, "h3")
    end(port, how)
    expected = {*kernel.groups(), *kernel.groups("ib0.8001")}
    wait_for(lambda: set(bed.lab.groups("h3")) == expected, "only the kernel's groups to be left")


def test_on_rdmacm_ib0_cannot_cut_us_off(bed, kernel):
    port, sender = bed.port("h1", control="rdmacm"), bed.port("h2")
    kernel.command("join", "ib0", SHARED)
    port.join(SHARED)
    kernel.command("leave", "ib0", SHARED)
    kernel.command("down", "ib0")
    port.join(OURS)
    for group in "255.255.255.255", SHARED, OURS:
        assert packets.mgid(group) in bed.lab.groups("h1")
        assert_hears(port, sender, group)


def test_on_umad_we_are_back_within_seconds_when_ib0_leaves_a_group(bed, kernel):
    port, sender = bed.port("h1", control="umad"), bed.port("h2")
    port.join(SHARED)
    kernel.command("join", "ib0", SHARED)
    kernel.command("leave", "ib0", SHARED)
    # Half a second for each of five groups, and its jitter.
    wait_for(lambda: packets.mgid(SHARED) in bed.lab.groups("h1"), "the refresh", 10)
    assert_hears(port, sender, SHARED)


@pytest.mark.full
def test_groups_abandoned_beside_ib0_are_counted_capped_and_left_later(make_bed):
    bed = make_bed(hosts=1)
    kernel = Kernel(bed.lab, "h1", "10.0.0.1/24", umad=True)
    port = bed.port("h1", control="umad")
    groups = [f"239.2.{n // 256}.{n % 256}" for n in range(ABANDONED_MAX)]
    for group in groups:
        port.join(group, wait=False)
    for group in groups:
        port.wait_joined(group)
        port.leave(group)
    port.wait_xstat("groups_abandoned", ABANDONED_MAX)
    assert {packets.mgid(group) for group in groups} <= set(bed.lab.groups("h1"))
    send(port, SENT_TO)
    port.wait_xstat("group_join_failures")
    assert "use control=rdmacm" in port.agent.log()
    kernel.command("down", "ib0")
    port.join(OURS)
    wait_for(lambda: port.xstats()["groups_abandoned"] == 0, "the abandoned groups to be left")
    port.close()
    wait_for(lambda: not bed.lab.groups("h1"), "no membership to be left")


@pytest.mark.parametrize("host, pkey", [("h4", 0xffff), ("h1", 0x8002)],
                         ids=["dedicated", "own-partition"])
def test_alone_we_leave_unused_groups_and_all_at_close(bed, host, pkey):
    def memberships():
        return {mgid for mgid in bed.lab.groups(host) if mgid[4:6] == pkey.to_bytes(2, "big")}

    port = bed.port(host, pkey=hex(pkey))
    port.join(OURS)
    port.join(SHARED)
    send(port, SENT_TO)
    port.leave(OURS)
    wait_for(lambda: packets.mgid(OURS, pkey) not in memberships(), "the leave")
    wait_for(lambda: packets.mgid(SENT_TO, pkey) in memberships(), "the send-only join")
    port.close()
    assert not memberships()


def test_the_next_start_clears_what_a_crash_left(bed):
    other = bed.port("h4", pkey="0x8002")
    other.join(OURS)
    port = bed.port(bed.new_agent("h4"))
    wait_for(lambda: packets.mgid("ff02::1") in bed.lab.groups("h4"), "the link's own groups")
    use_groups(bed, port, "h4")
    before = set(bed.lab.groups("h4"))
    port.agent.kill()
    assert set(bed.lab.groups("h4")) == before
    bed.port("h4")
    expected = before - {packets.mgid(group) for group in (SHARED, OURS, SENT_TO)}
    wait_for(lambda: set(bed.lab.groups("h4")) == expected, "the leftovers to go")


def test_the_documented_command_clears_what_a_crash_left(bed):
    port = bed.port(bed.new_agent("h4"))
    use_groups(bed, port, "h4")
    port.agent.kill()
    pmd = bed.testpmd("h4")
    pmd.wait_link()
    pmd.quit()
    wait_for(lambda: not bed.lab.groups("h4"), "no membership to be left")


@pytest.mark.parametrize("processes", [1, 2])
def test_the_last_of_our_ports_leaves(bed, processes):
    first, sender = bed.port("h4"), bed.port("h2")
    first.join(SHARED)
    second = bed.port("h4" if processes == 1 else bed.new_agent("h4"))
    second.join(SHARED)
    second.join(OURS)
    second.close()
    assert packets.mgid(OURS) not in bed.lab.groups("h4")
    for group in "255.255.255.255", SHARED:
        assert packets.mgid(group) in bed.lab.groups("h4")
        assert_hears(first, sender, group)
    first.close()
    assert not bed.lab.groups("h4")


def test_a_port_on_umad_spares_the_groups_of_one_on_rdmacm(bed, kernel):
    first = bed.port("h1", control="rdmacm")
    kernel.command("down", "ib0")
    bed.port(bed.new_agent("h1"), control="umad").close()
    assert packets.mgid() in bed.lab.groups("h1")
    assert_hears(first, bed.port("h2"), "255.255.255.255")


def test_a_group_that_is_left_without_a_link_does_not_keep_others_in_it(make_bed):
    bed = make_bed(hosts=1)
    first, second = bed.port("h1"), bed.port("h1")
    first.join(SHARED)
    bed.lab.link("h1", False)
    first.wait_link(False)
    first.leave(SHARED)
    bed.lab.link("h1", True)
    second.join(SHARED)
    second.close()
    assert packets.mgid(SHARED) not in bed.lab.groups("h1")


def test_rdmacm_refuses_all_multicast_before_the_start_too(bed):
    with pytest.raises(OSError) as refusal:
        bed.plug("h3").setup().call("allmulticast_enable")
    assert refusal.value.errno == errno.ENOTSUP
