# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The subnet: its hosts, its manager, its MADs and its faults."""

import errno
import os
import re
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from harness.lab import FORGED_LIDS, GSI_QKEY, IBLAB, Lab, LabError, Packet, forged_gid
from harness.wait import wait_for

BROADCAST = bytes.fromhex("ff12401bffff000000000000ffffffff")
TENANT_BROADCAST = bytes.fromhex("ff12401b8001000000000000ffffffff")
CQ_ERR, QP_FATAL, DEVICE_FATAL, PORT_ACTIVE, PORT_ERR, LID_CHANGE, PKEY_CHANGE = \
    0, 1, 8, 9, 10, 11, 12
REREGISTER = 17
CM, SEND, REQ, REJ = 7, 3, 0x10, 0x12


def refused(code, command, **arguments):
    with pytest.raises(OSError) as caught:
        command(**arguments)
    return caught.value.errno == code


def passes(sender, receiver, **address):
    receiver.receive()
    sender.send(**(address or receiver.address))
    sender.count()
    return receiver.count().receives == 1


def cm_mad(attribute, local_id):
    return struct.pack(">4B4xQH6xI", 1, CM, 2, SEND, local_id, attribute, local_id)


def processes_in(folder):
    def cwd(process):
        try:
            return os.readlink(process / "cwd")
        except OSError:
            return ""
    return [each for each in Path("/proc").glob("[0-9]*") if cwd(each).startswith(str(folder))]


def test_labs_are_separate_and_leave_nothing_behind():
    with Lab(1) as first, Lab(2) as second:
        first.link("h1", False)
        assert (first.port("h1").state, second.port("h1").state) == ("down", "active")
        assert len(processes_in(first.dir)) == 2
        with pytest.raises(LabError, match="a lab is up"):
            first.iblab("up")
        first.iblab("down")
        assert not first.dir.exists()
        wait_for(lambda: not processes_in(first.dir), "the daemon and OpenSM to end")
        first.iblab("up")


def test_lab_keeps_none_of_its_starters_streams(lab):
    lab.iblab("down")
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            subprocess.run([IBLAB, "up", "--owner", str(os.getpid())], env=lab.env, check=True,
                           stdin=theirs, stdout=theirs, stderr=theirs)
        assert ours.recv(1, socket.MSG_DONTWAIT) == b""


def test_lab_ends_with_its_owner_and_spares_other_files(lab):
    lab.iblab("down")
    lab.dir.mkdir()
    (lab.dir / "notes").touch()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as owner:
        lab.iblab("up", "--owner", owner.pid)
    wait_for(lambda: not processes_in(lab.dir), "the lab to end")
    assert os.listdir(lab.dir) == ["notes"]
    (lab.dir / "hosts").touch()
    with pytest.raises(LabError, match="in the way"):
        lab.iblab("up")
    shutil.rmtree(lab.dir)
    lab.iblab("up")


def test_mistakes_get_a_message(lab):
    for words, message in [("exec h9 true", "no host 'h9'"), ("link h1:1 up", "no adapter"),
                           ("link h1 sideways", "usage"), ("lid h1 3", "belongs to h2"),
                           ("set h1 memlock=1 colour=1", "no setting 'colour'"),
                           ("set subnet sa_loss=101", "from 0 to 100"), ("add ../x", "host name"),
                           ("sm failover", "no standby"), ("partitions /none", "No such file"),
                           ("fault h1 qp-error 5", "no QP 5"), ("up --hosts x", "takes a number")]:
        with pytest.raises(LabError, match=message):
            lab.iblab(*words.split())
    assert "memlock=0" in lab.iblab("set", "h1")
    assert subprocess.run([IBLAB, "exec", "h1", "sh", "-c", "exit 7"], env=lab.env).returncode == 7


@pytest.mark.parametrize("lab", [{"hosts": 1, "adapters": 2}], indirect=True)
def test_kinds_of_host(lab, probe):
    assert passes(probe("h1").ready(0), probe("h1").ready(1))
    lab.add("late")
    assert passes(probe("late").ready(), probe("h1").ready())
    lab.add("bare", "none")
    assert refused(errno.ENOSYS, probe("bare").open)
    lab.add("eth", "ethernet")
    assert re.search(r"link_layer:\s+Ethernet", lab.run("eth", "ibv_devinfo").stdout)
    lab.set("late", mlx5dv=False)
    assert (probe("late").open().mlx5dv, probe("h1").open().mlx5dv) == (0, 1)


def test_host_restrictions(lab, probe):
    small = "prlimit", "--memlock=65536"
    probe("h1", *small).ready()
    lab.set("h1", memlock=True, umad_access=False)
    a = probe("h1", *small)
    a.open()
    assert refused(errno.ENOMEM, a.register)
    assert "Permission denied" in lab.run("h1", "cat", "/dev/infiniband/umad0", check=False).stdout


@pytest.mark.parametrize("lab", [{"sm": False}], indirect=True)
def test_without_a_manager_ports_stay_initialising(lab, pair):
    a, b = pair()
    assert (lab.port("h1").state, lab.lid("h1")) == ("init", 0)
    lab.sm("start")
    assert {LID_CHANGE, PORT_ACTIVE} <= set(a.events())
    assert passes(a, b)


def test_link_flap_ends_memberships(lab, pair):
    a, b = pair()
    b.join(BROADCAST)
    assert list(lab.groups("h2")) == [BROADCAST]
    lab.link("h2", False)
    assert b.events() == [PORT_ERR]
    assert not passes(a, b)
    assert a.path(lab.gid("h2")).status == 0x300
    lab.link("h2", True)
    assert PORT_ACTIVE in b.events()
    assert lab.groups("h2") == {}
    assert passes(a, b)
    # OpenSM stops listening to a trap after ten of them.
    for up in [False, True] * 7:
        lab.link("h2", up)
    assert passes(a, b)


def test_manager_restart(lab, pair):
    a, b = pair()
    a.join(BROADCAST)
    lab.sm("stop")
    assert passes(a, b)
    assert a.path(lab.gid("h2")).status == 0x0c
    lab.sm("start")
    assert a.events() == [REREGISTER]
    assert lab.groups("h1") == {}
    assert a.path(lab.gid("h2")).lid == lab.lid("h2")


def test_failover_to_a_standby(lab, pair):
    a, b = pair()
    lab.sm("standby")
    assert lab.port("h1").sm_lid == lab.lid("sm")
    lid = lab.lid("h2")
    lab.sm("failover")
    assert lab.port("h1").sm_lid == lab.lid("sm2")
    assert REREGISTER in a.events()
    assert a.path(lab.gid("h2")).lid == lid


@pytest.mark.parametrize("silent", [False, True])
def test_lid_change(lab, pair, silent):
    a, b = pair()
    group = a.join(BROADCAST)
    b.attach(**b.join(BROADCAST))
    old = b.address
    lab.set_lid("h2", 77, silent=silent)
    assert LID_CHANGE in b.events()
    assert a.events() == [REREGISTER] * (not silent)
    assert a.path(lab.gid("h2")).lid == lab.lid("h2") == 77
    assert passes(a, b) and not passes(a, b, **old)
    assert list(lab.groups("h1")) == [BROADCAST] * silent
    assert not silent or passes(a, b, **group)


def test_partition_changes(lab, probe):
    a = probe("h1").ready()
    default = "Default=0x7fff, ipoib : ALL=full;"
    lab.set_partitions(default + "Tenant=0x0001, ipoib : ALL=full;")
    assert (a.events(), lab.port("h1").pkeys) == ([PKEY_CHANGE], (0xffff, 0x8001))
    assert lab.run("h1", "cat", "/sys/class/infiniband/mlx5_0/ports/1/pkeys/1").stdout == "0x8001\n"
    lab.set_partitions(default)
    assert (a.events(), lab.port("h1").pkeys) == ([PKEY_CHANGE], (0xffff,))
    lab.set("h1", blank_pkeys=True)
    assert (a.events(), lab.port("h1").pkeys) == ([PKEY_CHANGE], (0x8000,))
    lab.set("h1", blank_pkeys=False)
    lab.set_partitions("Default=0x7fff, ipoib, mtu=5, Q_Key=0x1234 : ALL=full;", restart=True)
    record = a.ask_sa(1, 0x38, 1, BROADCAST)[2]
    assert (record[32:36].hex(), record[38]) == ("00001234", 0x85)


@pytest.mark.parametrize("lab", [{"multicast_lids": 4}], indirect=True)
def test_multicast_lids_run_out(lab, probe):
    a = probe("h1")
    answers = [a.join(BROADCAST[:12] + struct.pack(">I", n)) for n in range(4)]
    assert [each["lid"] for each in answers[:3]] == [0xc001, 0xc002, 0xc003]
    assert answers[3] == 0x100


def test_sa_faults(lab, probe):
    a, gid = probe("h1"), lab.gid("h2")
    assert a.path(gid).hop_limit == 0
    lab.set("subnet", path_hop_limit=2)
    assert a.path(gid).hop_limit == 2
    lab.set("subnet", sa_busy=100)
    assert a.path(gid).status == 1
    before = lab.counters("h1")
    lab.set("subnet", sa_busy=0, sa_loss=100)
    assert a.path(gid, timeout=5, retries=2).error == errno.ETIMEDOUT
    spent = lab.counters("h1") - before
    assert (spent["mad_tx.03.01.0035"], spent["mad_rx.03.81.0035"], spent["mad_timeouts"]) == \
        (3, 0, 1)
    lab.set("subnet", sa_loss=0, sa_delay_ms=100)
    assert a.path(gid, timeout=5).error == errno.ETIMEDOUT
    assert a.path(gid).lid == lab.lid("h2")
    assert lab.counters("h1")["mads_unclaimed"] == 1


def test_cm_mads_and_their_loss(lab, probe):
    a, b = probe("h1"), probe("h2")
    for each in a, b:
        each.agent(mgmt_class=CM, methods=1 << SEND)
    assert refused(errno.EPERM, probe("h2").agent, mgmt_class=CM, methods=1 << SEND)
    lab.set("subnet", cm_drop=1, cm_drop_attribute=REQ)
    for attribute, local_id in (REJ, 1), (REQ, 2), (REQ, 3):
        a.mad_send(mad=cm_mad(attribute, local_id), lid=lab.lid("h2"))
    assert [b.mad_receive().mad[27] for _ in range(2)] == [1, 3]
    lab.set("h2", deaf_to_cm=True)
    a.mad_send(mad=cm_mad(REQ, 4), lid=lab.lid("h2"))
    b.mad_send(mad=cm_mad(REQ, 5), lid=lab.lid("h1"))
    assert a.mad_receive().mad[27] == 5
    assert lab.counters("subnet")["cm_dropped"] == 2


def test_ib_cm_holds_the_class_and_rejects_requests(lab, probe):
    signs = "ls", "-d", "/sys/module/ib_cm", "/sys/class/infiniband/mlx5_0/ports/1/cm_rx_msgs"
    lab.set("h2", ib_cm=True)
    lab.run("h2", *signs)
    assert lab.run("h1", *signs, check=False).stdout.count("No such file") == 2
    assert refused(errno.EPERM, probe("h2").agent, mgmt_class=CM, methods=1 << SEND)
    a = probe("h1")
    a.agent(mgmt_class=CM, methods=1 << SEND)
    a.mad_send(mad=cm_mad(REQ, 9), lid=lab.lid("h2"))
    assert struct.unpack_from(">H10xI2xH", a.mad_receive().mad, 16) == (REJ, 9, 8)


@pytest.mark.parametrize("lab", [{"hosts": 3, "vfs": True}], indirect=True)
def test_virtual_functions(lab, probe):
    a, b, c = (probe(host).ready() for host in lab.hosts)
    assert lab.lid("h1") == lab.lid("h2") != lab.lid("h3")
    assert lab.port("h1").pkeys == (0x8001, 0x7fff)
    assert refused(errno.EINVAL, a.send, **c.address)
    assert refused(errno.EPERM, probe("h1").agent, mgmt_class=0x81, version=1)
    assert c.path(lab.gid("h2"), 0x8001).lid == lab.lid("h2")
    assert a.address == b.address
    a.receive()
    assert passes(c, b, **b.address, gid=lab.gid("h2")) and a.count().receives == 0
    lab.sm("restart")
    assert REREGISTER in b.events()
    groups = [each.join(TENANT_BROADCAST, 0x8001) for each in (b, c)]
    b.attach(**groups[0])
    assert passes(c, b, **groups[1])


def test_queue_faults(lab, pair):
    a, b = pair()
    lab.fault("h1", "reregister")
    lab.fault("h1", "send-error", a.qpn)
    assert a.events() == [REREGISTER]
    a.send(**b.address)
    assert a.poll().status != 0
    a.receive()
    lab.fault("h1", "qp-error")
    assert (a.events(), a.tally()) == ([QP_FATAL], (0, 0, 1))
    lab.fault("h2", "cq-overrun")
    assert b.events() == [CQ_ERR, QP_FATAL]


@pytest.mark.parametrize("fault", ["fatal", "remove"])
def test_device_loss(lab, probe, pair, fault):
    a, b = pair()
    a.agent()
    lab.fault("h1", fault)
    assert a.event().type == DEVICE_FATAL
    assert refused(errno.EIO, a.query)
    if fault == "fatal":
        a.destroy(qp=True)
    else:
        assert refused(errno.EIO, a.destroy, qp=True)
        assert refused(errno.EIO, a.mad_receive)
    assert refused(errno.EIO if fault == "fatal" else errno.ENODEV, probe("h1").open)
    a.destroy()
    assert lab.objects("h1") == []
    lab.fault("h1", "restore")
    assert passes(probe("h1").ready(), b)


def test_the_nth_call_fails(lab, probe):
    a = probe("h1").ready()
    lab.set("h1", fail_verbs=2, fail_umad=3)
    a.query()
    assert refused(errno.ENOMEM, a.query)
    a.query()
    with pytest.raises(OSError):
        a.path(lab.gid("h2"))
    assert a.path(lab.gid("h2")).lid == lab.lid("h2")
    lab.set("h1", fail_verbs=1)
    assert refused(errno.ENOMEM, probe("h1").open)
    assert lab.counters("h1")["injected_failures"] == 3


def test_forged_peers(lab, probe):
    a, lid = probe("h1").ready(), FORGED_LIDS[-1]
    a.receive(count=2)
    with lab.forger(multicast=True) as forger:
        forger.send(Packet(lab.lid("h1"), a.qpn, b"hello", slid=lid, sqpn=0x777,
                           sgid=forged_gid(lid), dgid=lab.gid("h1")))
        got = a.poll()
        assert (got.lid, got.qpn, got.length, got.slot[8:24]) == (lid, 0x777, 5, forged_gid(lid))
        assert a.path(forged_gid(lid, tag=3)).lid == lid
        a.send(lid=lid, qpn=0x777, length=3)
        a.send(lid=0xc000, gid=BROADCAST, length=1)
        a.count()
        assert [(each.dlid, each.payload) for each in forger.drain()] == \
            [(lid, b"\0\1\2"), (0xc000, b"\0")]
        forger.send(Packet(lab.lid("h1"), a.qpn, bytes(5000)))
        assert a.poll().status == 1
        a.agent(mgmt_class=CM, methods=1 << SEND)
        forger.send(Packet(lab.lid("h1"), 1, cm_mad(REQ, 1), slid=lid, sqpn=1, qkey=GSI_QKEY))
        assert a.mad_receive().lid == lid


@pytest.mark.full
def test_a_full_subnet_of_forged_peers(lab, probe):
    a = probe("h1")
    a.agent()
    own, sm = lab.gid("h1"), lab.lid("sm")
    for lid in FORGED_LIDS:
        request = struct.pack(">4B4xQH30xQ8x", 1, 3, 2, 1, lid, 0x35, 0xc) + forged_gid(lid) + own
        a.mad_send(mad=request, lid=sm, timeout=20000)
    assert [int.from_bytes(a.mad_receive().mad[96:98], "big") for _ in FORGED_LIDS] == \
        list(FORGED_LIDS)
