# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite install: the doctor's self-test passes on a sound adapter, and catches each flaw."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import packets
from harness.bed import Bed, Site
from harness.doctor import assert_only_problem, examine, problems
from harness.lab import Lab
from harness.linux import LinuxGuest
from harness.wait import wait_for

full = pytest.mark.full
BOTH = ("verbs", "direct")
# What each flaw of the lab's adapter breaks: the check, and on which datapaths. A flaw that shows
# only as silence takes seconds to catch.
FLAWS = [
    ("last_byte", "to-verbs", BOTH, ()),
    ("last_byte", "to-direct", BOTH, full),
    ("inline_head", "inline-head", ["direct"], ()),
    ("ring_end", "ring-end", ["direct"], ()),
    ("ring_end", "largest-inline", BOTH, full),
    ("gather", "segments", BOTH, full),
    ("long_inline", "largest-inline", BOTH, full),
    ("full_cq", "full-ring", ["direct"], full),
    ("last_receive", "full-ring", BOTH, full),
    ("shared_registers", "queues", BOTH, full),
    ("cqe_size", "cqe-128", ["verbs"], full),
    ("scatter_to_cqe", "rc-short", ["direct"], ()),
    ("srq_links", "srq", BOTH, full),
    ("last_wqe", "last-wqe", BOTH, full),
    ("source_lid", "addresses", BOTH, ()),
    ("grh_flag", "addresses", BOTH, full),
    ("overflow", "oversize", BOTH, full),
    ("one_entry", "oversize", BOTH, full),
    ("quiet_flush", "send-error", BOTH, full),
    ("send_error", "send-error", BOTH, ()),
    ("reset", "qp-reset", BOTH, full),
    ("reset", "restart", BOTH, full),
    ("arming", "arming", BOTH, full),
    ("echo", "multicast", BOTH, ()),
    ("empty_ring", "empty-ring", BOTH, full),
    ("late_data", "barriers", BOTH, ()),
    ("late_data", "speed", BOTH, full),
    ("cq_wrap", "wraps", BOTH, full),
]


@pytest.fixture(scope="module")
def shared_lab():
    with Lab(hosts=1, partitions="Default=0x7fff, ipoib : ALL=full;\n"
             "low=0x8002, ipoib : ALL=limited;") as made:
        yield made


@pytest.fixture
def lab():
    with Lab(hosts=1) as made:
        yield made


def verdicts(report, prefixes=BOTH):
    return {name: check["verdict"] for name, check in report["checks"].items()
            if name.startswith(tuple(f"{prefix}-" for prefix in prefixes))}


@full
def test_a_sound_adapter_passes_within_a_minute_and_nobody_notices():
    with Site() as site, Bed(site) as bed:
        bed.expect_diagnoses = True
        beside, far = bed.port("h1"), bed.port("h2")
        groups, before = bed.lab.groups(), bed.lab.counters("h2")
        start = time.monotonic()
        report = examine(bed.lab, "h1", "--self-test")
        assert time.monotonic() - start < 60
        found = verdicts(report)
        # The lab is too slow for 2^24 packets in that time, and the doctor must admit it.
        assert {name for name in found if found[name] != "ok"} <= {"verbs-wraps", "direct-wraps"}
        assert {name.split("-", 1)[1] for name in found} == {check for _, check, _, _ in FLAWS}
        assert len(found) == 44 and len(verdicts(report, ["probe"])) == 10
        for path in BOTH:
            assert re.search(r"million .* a second.* round trip takes [\d.]+ us",
                             report["checks"][f"{path}-speed"]["finding"])
        assert report["vdev"] == "net_ipoib0,ibdev=mlx5_0,port=1,pkey=0xffff"

        assert [line for line in bed.lab.diagnoses() if "no region has this key" not in line] == []
        assert (bed.lab.counters("h2") - before)["rx_packets"] == 0
        assert bed.lab.groups().keys() == groups.keys()
        packet = packets.udp("198.51.100.1", "255.255.255.255")
        far.send(far.frame(b"\xff" * 6, packet))
        assert beside.receive()[0].packet == packet
        assert beside.xstats()["link_changes"] == 1


@pytest.mark.parametrize("flaw, check, paths", [
    pytest.param(*row, marks=marks, id=f"{row[0]}-{row[1]}") for *row, marks in FLAWS])
def test_a_flaw_is_caught(shared_lab, flaw, check, paths):
    shared_lab.set("h1", **{f"flaw_{flaw}": 17 if flaw == "cq_wrap" else 1})
    try:
        report = examine(shared_lab, "h1", f"--self-test=-{check}", "--time-limit=300")
    finally:
        shared_lab.set("h1", **{f"flaw_{flaw}": 0})
    assert set(problems(report)) == {f"{path}-{check}" for path in paths}, report
    if paths == ["direct"] or check == "to-direct":
        assert all("use datapath=verbs" in each["cure"] for each in problems(report).values())
    else:
        assert not any("datapath=verbs" in each["cure"] for each in problems(report).values())


@full
@pytest.mark.timeout(1500)
@pytest.mark.parametrize("flaw, verdict", [(0, "ok"), (24, "problem")])
def test_with_time_the_24_bit_counters_wrap(lab, flaw, verdict):
    lab.set("h1", flaw_cq_wrap=flaw)
    report = examine(lab, "h1", "--self-test=direct-wraps", "--time-limit=3600", timeout=1400)
    assert verdicts(report) == {"direct-wraps": verdict}


@full
def test_a_flaw_of_the_direct_path_gives_a_vdev_string_without_it(lab):
    lab.set("h1", flaw_inline_head=1)
    report = examine(lab, "h1", "--self-test", "--time-limit=200")
    assert "direct-inline-head" in problems(report)
    assert report["vdev"].endswith(",datapath=verbs")


@full
@pytest.mark.parametrize("options, pkey", [
    ({"vfs": True}, "8001"), ({"partitions": "Default=0x7fff, ipoib, mtu=5 : ALL=full;"}, "ffff"),
    ({"partitions": "Default=0x7fff, ipoib, mtu=3, Q_Key=0x1234 : ALL=full;"}, "ffff")],
    ids=["virtual-function", "mtu-4096", "mtu-1024"])
def test_other_subnets_pass(options, pkey):
    with Lab(hosts=1, **options) as lab:
        report = examine(lab, "h1", "--self-test", "--time-limit=100")
    assert not problems(report) and len(verdicts(report)) == 44 and report["vdev"].endswith(pkey)


@full
@pytest.mark.timeout(1500)
def test_on_the_real_kernel_it_passes_and_leaves_ib0_and_the_log_alone(lab):
    with LinuxGuest(lab, 2) as guest:
        host, peer = guest.hosts
        host.add_addresses("192.0.2.1/24")
        peer.add_addresses("192.0.2.2/24")
        groups = lab.groups(host.name).keys()
        report = examine(lab, host.name, "--self-test", "--time-limit=600", timeout=900)
        assert not problems(report) and len(verdicts(report)) == 44
        assert report["checks"]["probe-source-qpn"]["finding"].endswith("granted")
        assert "has enhanced IPoIB offloads" in report["checks"]["probe-devx"]["finding"]
        assert lab.groups(host.name).keys() >= groups
        peer.ping("192.0.2.1")


def test_the_probes_report_what_the_adapter_does(shared_lab):
    def findings():
        return [examine(shared_lab, "h1", f"--self-test={name}")["checks"][name]["finding"]
                for name in ("probe-checksums", "probe-timestamps")]
    checksums, timestamps = findings()
    assert "says nothing" in checksums and "do not advance" in timestamps
    shared_lab.set("h1", ud_offloads=1)
    checksums, timestamps = findings()
    shared_lab.set("h1", ud_offloads=0)
    assert "tells good checksums from bad" in checksums and "advance at" in timestamps


def test_an_adapter_that_does_not_send_is_noticed_amid_broadcasts():
    with Site() as site, Bed(site) as bed, ThreadPoolExecutor() as pool:
        bed.lab.set("h1", mlx5dv=0, hold_sends=1)
        other = bed.port("h2")
        chatter = other.frame(b"\xff" * 6, packets.udp("198.51.100.1", "255.255.255.255"))
        report = pool.submit(examine, bed.lab, "h1", "--self-test")
        wait_for(lambda: other.send(chatter) or report.done(), "the doctor to give up")
        assert bed.lab.counters("h1")["rx_packets"] > 0
    assert_only_problem(report.result(), "verbs-to-verbs", "28 bytes", "bug")
    assert report.result()["vdev"] is None


@full
def test_an_sm_that_stops_meanwhile_is_not_blamed_on_the_adapter(lab):
    with ThreadPoolExecutor() as pool:
        report = pool.submit(examine, lab, "h1", "--self-test")
        wait_for(lambda: lab.counters("h1")["rx_packets"] > 100, "the first check")
        lab.sm("stop")
    assert_only_problem(report.result(), "self-test", "SA no longer answers", "again")
    assert report.result()["vdev"] is None


def test_a_limited_member_is_told_that_nothing_has_run(shared_lab):
    report = examine(shared_lab, "h1", "--self-test", "--pkey=2")
    assert_only_problem(report, "self-test", "limited member", "--ping")
    assert report["vdev"] is None


def test_a_crash_costs_one_check_and_not_the_report(lab):
    def in_a_trial():
        return next((each.pid for each in lab.objects("h1", "rc_qp")), None)
    lab.set("h1", flaw_last_wqe=1)
    with ThreadPoolExecutor() as pool:
        report = pool.submit(examine, lab, "h1", "--self-test=last-wqe")
        child = wait_for(in_a_trial, "the first check to wait for its event")
        assert "doctor" in Path(f"/proc/{child}/cmdline").read_text()
        os.kill(child, signal.SIGSTOP)
        lab.set("h1", flaw_last_wqe=0)
        os.kill(child, signal.SIGKILL)
    assert_only_problem(report.result(), "verbs-last-wqe", "Killed", "mode=datagram")
    assert verdicts(report.result())["direct-last-wqe"] == "ok"
