# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""A port beside Linux's own rdma_cm, ib0 and ibacm. A warning of the kernel fails a test."""

import time

import pytest

from harness import packets
from harness.bed import Bed, Site
from harness.linux import LinuxGuest
from harness.paths import BUILD
from harness.wait import wait_for

PACKET = packets.udp("10.0.0.11", "10.0.0.12")
GROUP = "239.1.2.3"
IBACM = BUILD / "ibacm/usr"

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def guest_site():
    with Site(hosts=2) as site, LinuxGuest(site.lab) as guest:
        guest.hosts[0].add_addresses("10.0.0.1/24")
        yield site, guest.hosts[0]
        if agent := site.agents.pop("l1", None):
            agent.close()


@pytest.fixture
def linux(guest_site):
    host = guest_site[1]
    yield host
    host.lab.set("subnet", sa_delay_ms=0, sa_loss=0)
    host.set_up(True)


@pytest.fixture
def bed(guest_site, linux):
    with Bed(guest_site[0]) as made:
        yield made


def assert_hears(port, sender, group):
    sender.send_to(group, packet := packets.udp("10.0.0.12", group))
    port.expect(lambda frame: frame.packet == packet)


def test_groups_pass_to_an_ib0_that_comes_up_later(bed, linux):
    linux.set_up(False)
    port, sender = bed.port("l1"), bed.port("h1")
    assert "control=umad, as the kernel's ib0 is down" in port.agent.log()
    port.join(GROUP)
    joins = port.xstats()["group_joins"]
    linux.set_up(True)
    port.wait_xstat("group_joins", joins + 4)
    linux.ip(f"address add {GROUP}/32 dev ib0 autojoin")
    linux.ip(f"address delete {GROUP}/32 dev ib0")
    linux.set_up(False)
    # The kernel has left all that it is going to.
    wait_for(lambda: len(bed.lab.groups("l1")) <= 4, "ib0's own groups to go")
    for group in "255.255.255.255", GROUP:
        assert packets.mgid(group) in bed.lab.groups("l1")
        assert_hears(port, sender, group)


def test_on_umad_a_brief_life_of_ib0_is_noticed(bed, linux):
    linux.set_up(False)
    port = bed.port("l1", control="umad")
    linux.set_up(True)
    linux.set_up(False)
    # Without netlink, the next look would be 45 s away.
    wait_for(lambda: packets.mgid() in bed.lab.groups("l1") and len(bed.lab.groups("l1")) == 3,
             "the port's groups alone", 10)
    assert_hears(port, bed.port("h1"), "255.255.255.255")


@pytest.fixture
def ibacm(linux):
    """In the first network namespace, where alone the kernel consults it."""
    linux.sh(f"echo 'provider_lib_path {IBACM}/lib/x86_64-linux-gnu/ibacm\n"
             "log_file stderr\nlog_level 1' >/run/ibacm.opts; "
             "echo l1 $(ls /sys/class/infiniband) 1 default >/run/ibacm.addr")
    with linux.start("nsenter", "-t", 1, "-n", IBACM / "sbin/ibacm", "-P", "-O", "/run/ibacm.opts",
                     "-A", "/run/ibacm.addr", ready="acm_server: started") as process:
        yield process


def test_ibacm_and_a_silent_sa_do_not_hold_up_the_port(bed, ibacm):
    port, peer = bed.port(bed.new_agent("l1"), control="rdmacm"), bed.port("h1")
    bed.lab.set("subnet", sa_loss=100)
    port.send_to(peer, PACKET)
    start, slowest = time.monotonic(), 0
    while (before := time.monotonic()) < start + 3:
        port.joined(GROUP)
        slowest = max(slowest, time.monotonic() - before)
    # ibacm takes 6 s to give up.
    assert slowest < 3
    bed.lab.set("subnet", sa_loss=0)
    wait_for(lambda: port.send_to(peer, PACKET) or peer.poll(64, 0.1), "the path")


def test_where_umad_can_be_opened_ibacms_cache_does_not_hide_a_new_lid(bed, ibacm):
    port, peer = bed.port(bed.new_agent("l1")), bed.port("h2")
    port.send_to(peer, PACKET)
    peer.receive()
    bed.lab.set_lid("h2", 77)
    wait_for(lambda: port.send_to(peer, PACKET) or peer.poll(64, 0.1), "the new path")
