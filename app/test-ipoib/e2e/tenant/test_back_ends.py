# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Which back end a port takes, and what each makes of the SA's answers."""

import errno
import struct

import pytest

from harness import packets, sa
from harness.kernel import Kernel
from harness.lab import GSI_QKEY, Packet
from harness.wait import wait_for

PACKET = packets.udp("10.0.0.11", "10.0.0.12")
GROUP = "239.1.2.3"


def assert_reach_each_other(a, b, packet=PACKET):
    for sender, receiver in (a, b), (b, a):
        sender.send_to(receiver, packet)
        receiver.expect(lambda frame: frame.packet == packet)


@pytest.mark.parametrize("host, options, line", [
    ("h2", {}, "control=umad, as the kernel has no interface on the partition"),
    ("h1", {}, "control=rdmacm, as the kernel's ib0 is up"),
    ("h1", {"pkey": "0x8002"}, "control=umad, as the kernel has no interface on the partition"),
    ("h3", {"pkey": "0x0001"}, "control=rdmacm, as the kernel's ib0.8001 is up"),
    ("h1", {"control": "umad"}, "control=umad, as asked"),
    ("h1", {"control": "rdmacm"}, "control=rdmacm, as asked"),
])
def test_the_log_says_which_back_end_and_why(bed, host, options, line):
    port = bed.port(host, **options)
    assert line in port.agent.log()
    assert ("=umad" in line) == (any("/umad" in name for name in port.agent.descriptors())
                                 if bed.lab.runs_linux(host)
                                 else bool(bed.lab.counters(host)["live.umad"]))


def test_auto_takes_umad_beside_an_interface_that_is_down(bed, kernel):
    kernel.command("down", "ib0")
    assert "control=umad, as the kernel's ib0 is down" in bed.port("h1").agent.log()


@pytest.mark.parametrize("host, options, code, words", [
    ("h2", {"control": "rdmacm"}, errno.EADDRNOTAVAIL, ["bring up an IPoIB interface"]),
    ("h3", {"control": "umad"}, errno.EACCES, ["no permission", "run as root"]),
    ("h3", {"pkey": "0x8002"}, errno.EACCES, ["no permission", "bring up an IPoIB interface"]),
    ("h3", {"mode": "connected"}, errno.EACCES, ["control=umad: no permission"]),
])
def test_what_cannot_work_fails_with_its_cure(bed, host, options, code, words):
    with pytest.raises(OSError) as refusal:
        bed.port(host, **options)
    assert refusal.value.errno == code
    for word in words:
        assert word in bed.agent(host).log()


@pytest.mark.parametrize("pkey, mtu", [("0xffff", 2044), ("0x8001", 4092)])
def test_a_user_without_umad_gets_the_groups_mtu_and_qkey(bed, pkey, mtu):
    """ib0.8001 has only its link-local address."""
    a, b = (bed.port(host, pkey=pkey, mtu=mtu) for host in ("h3", "h2"))
    assert a.ipoib().datagram_mtu == mtu
    assert_reach_each_other(a, b, packets.udp("10.0.0.11", "10.0.0.12", size=mtu))
    b.join(GROUP)
    a.send_to(GROUP, packet := packets.udp("10.0.0.11", GROUP, size=mtu))
    b.expect(lambda frame: frame.packet == packet)


def test_a_port_that_the_sa_does_not_know_has_no_path(bed, control):
    port = bed.port("h1", control=control)
    port.send_to(packets.link_address(0x48, packets.ip_bytes("fe80::dead")), PACKET)
    port.wait_xstat("tx_drop_unresolved")
    assert port.xstats()["path_failures"]


@pytest.mark.full
def test_memberships_come_back_after_subnet_events(make_bed, control):
    bed = make_bed(hosts=2)
    kernel = Kernel(bed.lab, "h1", "10.0.0.1/24", umad=True)
    a, b = bed.port(bed.new_agent("h1"), control=control), bed.port("h2")
    a.join(GROUP)
    groups = set(bed.lab.groups("h1"))
    assert groups > set(kernel.groups())

    def flap():
        bed.lab.link("h1", False)
        a.wait_link(False)
        bed.lab.link("h1", True)

    for event in lambda: bed.lab.sm("restart"), flap, lambda: bed.lab.set_lid("h1", 77):
        event()
        wait_for(lambda: set(bed.lab.groups("h1")) == groups, "the groups to be joined again")
        a.wait_link()
        a.wait_joined(GROUP)
        b.wait_link()
    a.send_to(b, PACKET)
    b.expect(lambda frame: frame.packet == PACKET)


def test_only_the_subnet_manager_answers_for_the_sa(make_bed):
    """The same answer to a join, from another LID and then from the subnet manager's."""
    bed = make_bed(hosts=1, capture=True)
    bed.port("h1").close()
    exchanged = sa.mads(bed.lab.flush_capture())
    granted = next(mad for mad in exchanged if mad[3] == 0x81 and mad[56:72] == packets.mgid())
    agent = max(struct.unpack_from(">I", mad, 8)[0] for mad in exchanged)
    bed.lab.set("subnet", sa_loss=100)
    port = bed.plug("h1").setup().start(wait=False)
    status = bed.lab.port("h1")

    def answer_from(lid):
        tids = (struct.pack(">IBxH", agent + 1, copy, serial)
                for serial in range(1, 9) for copy in range(12))
        forger.send_all(Packet(status.lid, 1, granted[:8] + tid + granted[16:], slid=lid, sqpn=1,
                               qkey=GSI_QKEY) for tid in tids)

    with bed.lab.forger() as forger:
        wait_for(lambda: answer_from(0x100) or "ignored an SA answer from LID 256"
                 in port.agent.log(), "the port to see the answer")
        assert not port.xstats()["group_joins"]
        wait_for(lambda: answer_from(status.sm_lid) or port.xstats()["group_joins"], "the join")
    bed.lab.set("subnet", sa_loss=0)
    port.wait_link()
