# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The adapter model: what it delivers, and what it refuses."""

import errno
import signal

import pytest

from harness.lab import Packet
from harness.wait import wait_for

BROADCAST = bytes.fromhex("ff12401bffff000000000000ffffffff")
RESET, INIT, RTR, RTS, SQE, ERR = 0, 1, 2, 3, 5, 6
LENGTH_ERROR, PROTECTION_ERROR, FLUSHED = 1, 4, 5
REMOTE_INVALID, RETRIES_EXCEEDED, RNR_EXCEEDED = 9, 12, 13
CQ_ERR, QP_FATAL, SRQ_LIMIT, LAST_WQE = 0, 1, 15, 16
SOLICITED, INLINE = 4, 8
OUT_OF_BUFFER = "/sys/class/infiniband/mlx5_0/ports/1/hw_counters/out_of_buffer"


def refused(code, command, **arguments):
    with pytest.raises(OSError) as caught:
        command(**arguments)
    return caught.value.errno == code


def test_datagram_has_a_grh_or_junk_in_its_slot(lab, pair):
    a, b = pair()
    b.receive(count=3, entries=2)
    a.send(**b.address, gid=lab.gid("h2"), length=4096, entries=2)
    got = b.poll()
    assert (got.length, got.intact, got.grh) == (4096, 1, 1)
    assert {"lid": got.lid, "qpn": got.qpn} == a.address
    assert got.slot[8:] == lab.gid("h1") + lab.gid("h2")
    slots = {got.slot}
    for _ in range(2):
        a.send(**b.address, length=60, flags=INLINE)
        got = b.poll()
        assert (got.length, got.intact, got.grh) == (60, 1, 0)
        slots.add(got.slot)
    assert len(slots) == 3


def test_each_dropped_datagram_is_counted(lab, pair):
    a, b = pair()
    b.receive(count=2)
    a.send(**b.address, qkey=7)
    a.send(**b.address, gid=lab.gid("h1"))
    a.send(lid=lab.lid("h2"), qpn=0x999)
    a.send(lid=99, qpn=b.qpn)
    a.send(**b.address, count=5)
    assert a.tally() == (9, 0, 0)
    assert b.tally() == (0, 2, 0)
    counters = lab.counters("h2")
    assert [counters[f"rx_{why}"] for why in ("bad_qkey", "bad_gid", "no_qp", "no_buffer")] == \
        [1, 1, 1, 3]
    assert lab.counters("subnet")["no_route"] == 1


def test_out_of_buffer_counts_the_ports_drops_in_32_bits(lab, pair):
    def read():
        return int(lab.run("h2", "cat", OUT_OF_BUFFER).stdout)
    a, b = pair()
    assert lab.counters("h2")["out_of_buffer_reads"] == 0
    assert read() == 0
    assert lab.counters("h2")["out_of_buffer_reads"] == 1
    lab.set("h2", out_of_buffer_base=2**32 - 2)
    a.send(**b.address, count=5)
    wait_for(lambda: read() == 3, "the counter to wrap")
    before = lab.counters("h2")
    lab.run("h2", "python3", "-c", f"import os; fd = os.open('{OUT_OF_BUFFER}', os.O_RDONLY)\n"
            "for _ in range(100): assert os.pread(fd, 32, 0) == b'3\\n'")
    after = lab.counters("h2")
    assert after["out_of_buffer_reads"] - before["out_of_buffer_reads"] == 100
    assert after["out_of_buffer_queries"] - before["out_of_buffer_queries"] < 100


@pytest.mark.parametrize("lab", [{"hosts": 3, "partitions": """
    Default=0x7fff : ALL=limited, SELF=full, 0x0002c90300a00401=full;"""}], indirect=True)
def test_limited_members_hear_only_full_ones(lab, probe):
    a, b, full = (probe(host).ready() for host in lab.hosts)
    assert [lab.port(host).pkeys for host in lab.hosts] == [(0x7fff,), (0x7fff,), (0xffff,)]
    b.receive(count=2)
    for sender, arrivals in (a, 0), (full, 1):
        sender.send(**b.address)
        sender.count()
        assert b.count().receives == arrivals
    assert lab.counters("h2")["rx_bad_pkey"] == 1


@pytest.mark.parametrize("lab", [{"hosts": 3}], indirect=True)
def test_multicast_needs_both_membership_and_attachment(lab, probe):
    sender, member, quiet, outsider = (probe(host).ready(block_own=host == "h1")
                                       for host in ("h1", "h2", "h2", "h3"))
    neighbour = probe("h1").ready()
    group = sender.join(BROADCAST)
    member.join(BROADCAST)
    everyone = sender, neighbour, member, quiet, outsider
    for each in everyone:
        each.receive(count=2)
        each.attach(**group)
    quiet.attach(**group, detach=True)
    sender.send(**group)
    assert [each.count().receives for each in everyone] == [0, 1, 1, 0, 0]
    neighbour.send(**group)
    assert [each.count().receives for each in (neighbour, sender)] == [1, 1]
    assert refused(errno.EBUSY, member.destroy, qp=True)
    assert refused(errno.EINVAL, quiet.attach, **group, detach=True)
    lab.set("h2", max_groups=1)
    assert refused(errno.ENOMEM, member.attach, lid=0xc001, gid=BROADCAST)


@pytest.mark.parametrize("mistake, status, diagnosis", [
    ({"wrong_key": 1}, PROTECTION_ERROR, "no region has this key"),
    ({"offset": (1 << 18) - 50}, PROTECTION_ERROR, "outside the region"),
    ({"length": 4097}, LENGTH_ERROR, "longer than the MTU"),
])
def test_bad_send_stops_the_queue_until_it_is_queried_and_restarted(lab, pair, mistake, status,
                                                                    diagnosis):
    a, b = pair()
    b.receive()
    a.send(**b.address, **mistake)
    a.send(**b.address)
    assert [a.poll().status, a.poll().status] == [status, FLUSHED]
    assert diagnosis in lab.diagnoses()[0]
    assert refused(errno.EINVAL, a.modify, state=RTS)
    assert a.query().state == SQE
    a.modify(state=RTS)
    a.send(**b.address)
    assert b.poll().intact


@pytest.mark.parametrize("mistake, sent, failed, diagnosis", [
    ({}, 1, 0, None),
    ({"doorbell": 0}, 0, 0, None),
    ({"record": 0}, 0, 0, None),
    ({"record": 1}, 0, 1, "ends inside it"),
    ({"record": 5000}, 0, 0, "overruns the send queue"),
    ({"index": 1}, 0, 1, "its index"),
    ({"signature": 1}, 0, 1, "reserved bytes"),
    ({"extended": 0}, 0, 1, "address vector"),
    ({"length": 0}, 0, 1, "2 GiB"),
])
def test_hand_written_wqe(lab, probe, mistake, sent, failed, diagnosis):
    a = probe("h1").ready()
    a.direct(lid=lab.lid("h2"), qpn=5, **mistake)
    # libmlx5 has no record of this WQE: it can count completions, but not describe them.
    assert a.count().completions == sent + failed
    counters = lab.counters("h1")
    assert (counters["tx_packets"], counters["error_completions"]) == (sent, failed)
    assert [diagnosis in each for each in lab.diagnoses()] == [True] * bool(diagnosis)


@pytest.mark.parametrize("receive, access, status", [
    ({"length": 139}, 1, LENGTH_ERROR),
    ({"wrong_key": 1}, 1, PROTECTION_ERROR),
    ({}, 0, PROTECTION_ERROR),
])
def test_bad_receive_puts_the_qp_in_error(pair, receive, access, status):
    a, b = pair()
    b.register(access=access)
    b.receive(count=2, **receive)
    a.send(**b.address, length=100)
    assert [b.poll().status, b.poll().status, b.query().state] == [status, FLUSHED, ERR]


@pytest.mark.parametrize("how", [{}, {"unmap": True}, {"discard": True}, {"move": True}])
def test_stale_region_is_caught(lab, pair, how):
    a, b = pair()
    a.remap(**how)
    a.send(**b.address)
    assert a.poll().status == PROTECTION_ERROR
    assert lab.counters("h1")["stale_accesses"] == 1
    assert "stale region" in lab.diagnoses()[0]
    b.remap()
    b.register()
    b.send(**a.address)
    assert b.poll().status == 0
    assert refused(errno.EFAULT, b.register, unmapped=True)


def test_hugepage_memory(probe, hugepages):
    a = probe("h1")
    a.open()
    a.register(huge=True)
    to_itself = {"qpn": a.qp().qpn, "lid": a.lab.lid("h1")}
    a.receive()
    a.send(**to_itself)
    assert sorted(getattr(a.poll(), "intact", 0) for _ in range(2)) == [0, 1]
    a.remap(huge=True)
    a.send(**to_itself)
    assert a.poll().status == PROTECTION_ERROR


def test_state_rules_and_objects_in_use(lab, probe):
    a = probe("h1").ready()
    assert refused(errno.EINVAL, a.modify, state=RTR)
    assert refused(errno.EINVAL, a.modify, state=RTS, mask=1 << 4)
    a.modify(state=RESET)
    assert refused(errno.EINVAL, a.modify, state=ERR)
    assert refused(errno.EINVAL, a.modify, state=INIT)
    assert refused(errno.EINVAL, a.start, pkey=16)
    assert refused(errno.EBUSY, a.destroy, cq=True)
    assert refused(errno.EBUSY, a.destroy, pd=True)
    assert refused(errno.EINVAL, probe("h1").ready().register, access=2)


@pytest.mark.parametrize("srq", [False, True])
def test_rc_carries_long_chains_and_short_messages(pair, srq):
    a, b = pair(rc=True, srq=srq, send_entries=30, receive_entries=31)
    b.receive(count=2, length=65536, entries=31)
    for length, entries in (65524, 30), (20, 1):
        a.send(length=length, entries=entries)
        got = b.poll()
        assert (got.length, got.intact, a.poll().status) == (length, 1, 0)


@pytest.mark.parametrize("too_many", [{"send_entries": 31}, {"receive_entries": 32},
                                      {"receive_entries": 32, "srq": True}])
def test_entries_beyond_the_limits_are_refused(probe, too_many):
    assert refused(errno.EINVAL, probe("h1").ready, rc=True, **too_many)


def test_rc_without_a_receive(lab, pair):
    a, b = pair(rc=True)
    a.send()
    assert a.poll().status == RNR_EXCEEDED
    a, b = pair(rc=True, connect={"rnr_retry": 7})
    a.send(count=3)
    wait_for(lambda: lab.counters("h2")["rnr_naks"] > 3, "retries")
    b.receive(count=4)
    assert [a.poll().status for _ in range(3)] == [0, 0, 0]
    assert b.tally() == (0, 3, 0)


def test_rc_failures_reach_the_sender(lab, pair):
    a, b = pair(rc=True)
    b.receive(length=99)
    a.send(length=100)
    assert (a.poll().status, b.poll().status) == (REMOTE_INVALID, LENGTH_ERROR)
    a, b = pair(rc=True, connect={"psn": 5})
    b.receive()
    a.send()
    assert a.poll().status == RETRIES_EXCEEDED
    a, b = pair(rc=True)
    b.destroy(qp=True)
    a.send(count=2)
    assert [a.poll().status, a.poll().status] == [RETRIES_EXCEEDED, FLUSHED]
    assert lab.counters("h1")["retransmissions"] == 4


def test_srq_events(pair):
    a, b = pair(rc=True, srq=True)
    b.receive(count=3)
    b.limit(limit=2)
    a.send(count=2)
    assert b.event().type == SRQ_LIMIT
    b.modify(state=ERR)
    assert b.event().type == LAST_WQE
    assert b.tally() == (0, 2, 0)


def test_completion_events(lab, pair):
    lab.set("h2", comp_vectors=3)
    a, b = pair(vector=2)
    b.receive(count=9)
    for arm, flags, woken in [(None, 0, False), (0, 0, True), (None, 0, False), (1, 0, False),
                              (1, SOLICITED, True)]:
        if arm is not None:
            b.arm(solicited=arm)
        a.send(**b.address, flags=flags)
        a.count()
        assert b.wake(wait=False) if woken else refused(errno.EAGAIN, b.wake, wait=False)
        assert b.count().receives == 1
    assert lab.counters("h2")["events.vector2"] == 2
    assert refused(errno.EINVAL, b.qp, vector=3)
    # Unread events must not hold up the destruction of their objects.
    a.arm()
    a.send(**b.address)
    lab.fault("h1", "qp-error")
    a.count()
    a.destroy(qp=True)
    a.destroy(cq=True)
    assert a.events() == []


def test_cq_overrun(lab, pair):
    a, b = pair(cqe=3)
    a.send(**b.address, count=5)
    assert [a.event().type, a.event().type, a.query().state] == [CQ_ERR, QP_FATAL, ERR]
    assert "overrun" in lab.diagnoses()[0]


def test_work_counters_with_the_model_paused(lab, probe):
    lab.set("h1", exact_doorbells=True)
    a = probe("h1").ready()
    a.receive(count=9)
    a.pause()
    before = lab.counters("h1")
    a.send(**a.address, count=5, length=40, flags=INLINE)
    a.send(**a.address, count=2, entries=2)
    assert a.tally(drain=False) == (0, 0, 0)
    assert a.tally() == (7, 7, 0)
    spent = lab.counters("h1") - before
    assert [spent[name] for name in ("doorbells", "send_wqes", "payload_reads", "inline_bytes",
                                     "verbs_commands")] == [7, 7, 4, 200, 0]
    a.pause(resume=True)
    a.send(**a.address)
    assert a.poll().status == 0


@pytest.mark.parametrize("settings, size, registers", [
    ({}, 256, 2), ({"blueflame": 0}, 0, 2), ({"shared_registers": 1}, 256, 1)])
def test_doorbell_register_layouts(lab, probe, settings, size, registers):
    lab.set("h1", **settings)
    a = probe("h1").ready()
    first = a.direct(lid=9, qpn=5)
    a.count()
    a.qp()
    second = a.direct(lid=9, qpn=5)
    a.count()
    assert (first.size, len({first.register, second.register})) == (size, registers)
    assert lab.counters("h1")["tx_packets"] == 2


def test_held_sends_and_patient_receives(lab, pair):
    a, b = pair()
    lab.set("h1", hold_sends=True)
    lab.set("h2", rx_patience_ms=1000)
    a.send(**b.address, count=3)
    assert a.tally() == (0, 0, 0)
    b.receive()
    lab.set("h1", hold_sends=False)
    for _ in range(3):
        assert b.poll().intact
        b.receive()


def test_objects_are_listed_and_go_with_their_process(lab, probe):
    a = probe("h1").ready(vector=1)
    a.attach(lid=0xc000, gid=BROADCAST)
    objects = {each.kind: each for each in lab.objects("h1")}
    assert set(objects) == {"context", "pd", "channel", "mr", "cq", "ud_qp", "attachment"}
    assert (objects["mr"].length, objects["mr"].access) == (1 << 18, 1)
    assert (objects["cq"].number, objects["ud_qp"].number) == (1, a.qpn)
    assert (objects["attachment"].mgid, objects["pd"].pid) == (BROADCAST, a.process.pid)
    assert lab.counters("h1")["live.mr"] == 1
    a.fork()
    a.process.kill()
    wait_for(lambda: not lab.objects("h1"), "the objects to go, although the child lives")
    lab.set("h1", next_qpn=a.qpn)
    assert probe("h1").ready().qpn == a.qpn


def test_switch_is_lossless_until_a_receiver_is_stuck(lab, pair):
    a, b = pair()
    flood = [Packet(lab.lid("h2"), b.qpn, bytes(4096))] * 2000
    with lab.forger() as forger:
        forger.send_all(flood)
        b.count()
        assert lab.counters("h2")["rx_no_buffer"] == len(flood)
        b.process.send_signal(signal.SIGSTOP)
        forger.send_all(flood)
    assert lab.counters("subnet")["receiver_stuck"] > 0


@pytest.mark.parametrize("wrapper, variant", [
    ([], "-asan"),
    (["setarch", "-R"], "-tsan"),
    (["valgrind", "-q", "--error-exitcode=9"], ""),
    (["unshare", "-rn"], ""),
])
def test_programs_under_checkers(probe, wrapper, variant):
    a = probe("h1", *wrapper, variant=variant).ready()
    a.attach(**a.join(BROADCAST))
    a.receive(count=2)
    for _ in range(2):
        a.send(**a.address)
        assert sorted(getattr(a.poll(), "intact", 0) for _ in range(2)) == [0, 1]
    assert a.close() == 0
