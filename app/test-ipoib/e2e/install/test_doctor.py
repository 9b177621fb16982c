# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite install: the lab provokes each diagnosis of dpdk-ipoib-doctor."""

import subprocess

import pytest

from harness import packets
from harness.bed import Bed, Site
from harness.doctor import DOCTOR, assert_only_problem, examine
from harness.kernel import Kernel
from harness.lab import Lab
from harness.linux import LinuxGuest
from harness.wait import wait_for

PARTITIONS = """Default=0x7fff, ipoib : ALL=full;
big=0x8001, ipoib, mtu=5 : ALL=full;
low=0x8002, ipoib : ALL=limited;
plain=0x8003 : ALL=full;
small=0x8004, ipoib, mtu=3 : ALL=full;"""


@pytest.fixture
def lab():
    with Lab(partitions=PARTITIONS) as made:
        yield made


def test_a_good_host_gets_a_vdev_string_that_works():
    with Site(partitions=PARTITIONS) as site, Bed(site) as bed:
        report = examine(bed.lab, "h1", "--pkey", "1")
        assert report["vdev"] == "net_ipoib0,ibdev=mlx5_0,port=1,pkey=0x8001"
        assert "MTU of 4092" in report["checks"]["broadcast-group"]["finding"]
        assert bed.lab.groups("h1") == {}
        assert f"Use --vdev={report['vdev']}" in bed.lab.run("h1", DOCTOR, "--pkey=1").stdout
        devargs = dict(word.split("=") for word in report["vdev"].split(",")[1:])
        assert bed.port("h1", **devargs).ipoib().datagram_mtu == 4092


@pytest.mark.parametrize("provoke, options, name, finding, cure", [
    (lambda lab: lab.fault("h1", "remove"), [], "adapter", "none was found", "ib_uverbs"),
    (lambda lab: lab.add("h1"), ["--ibdev=mlx5_7"], "adapter", "mlx5_7", "ibv_devices"),
    (lambda lab: lab.add("h1"), ["--port=2"], "adapter", "port 2", "ibstat"),
    (lambda lab: lab.add("h1", "ethernet"), ["--ibdev=mlx5_1"], "link-layer", "Ethernet",
     "net_mlx5"),
    (lambda lab: lab.link("h1", False), [], "port-state", "down", "cable"),
    (lambda lab: (lab.sm("stop"), lab.link("h1", False), lab.link("h1", True)), [],
     "subnet-manager", "active", "OpenSM"),
    (lambda lab: lab.sm("stop"), ["--self-test"], "broadcast-group", "has stopped", "OpenSM"),
    (lambda lab: lab.wait(), ["--pkey=0x8009"], "pkey",
     "0x8009 is not in the port's table; mlx5_0 port 1 has 0xffff, 0x8001, 0x0002", "partition"),
    (lambda lab: lab.fault("h1", "fatal"), [], "adapter", "has failed", "kernel's log"),
    (lambda lab: lab.wait(), ["--ibdev=hôte-網"], "adapter", "hôte-網", "ibv_devices"),
    (lambda lab: lab.wait(), [b"--ibdev=a\xe9\"\n"], "adapter", 'a\ufffd"\n', "ibv_devices"),
    pytest.param(lambda lab: (lab.add("h1"), Kernel(lab, "h1")), ["--ibdev=ib1"], "adapter",
                 "interface", "--ibdev mlx5_1 --port 1 --pkey 0xffff", marks=pytest.mark.full),
    (lambda lab: lab.set("h1", blank_pkeys=1), [], "pkey", "slot 0", "partition"),
    (lambda lab: lab.wait(), ["--pkey=3"], "broadcast-group", "does not exist", "ipoib flag"),
    (lambda lab: lab.set("h1", umad_access=0), [], "umad", "neither", "root"),
    pytest.param(lambda lab: Kernel(lab, "h1"), [], "broadcast-group", "ib0 is down", "bring up",
                 marks=pytest.mark.full),
], ids=["no-adapter", "wrong-name", "wrong-port", "ethernet", "cable", "no-sm", "dead-sm", "pkey",
        "failed", "utf-8", "latin-1", "interface", "slot-0", "no-group", "umad", "ib0-down"])
def test_a_problem_comes_with_its_cure(lab, provoke, options, name, finding, cure):
    provoke(lab)
    report = examine(lab, "h1", *options)
    assert_only_problem(report, name, finding, cure)
    assert report["vdev"] is None


@pytest.mark.full
def test_an_adapter_that_linux_has_given_up_is_not_said_to_be_missing(lab):
    Kernel(lab, "h1")
    lab.fault("h1", "fatal")
    wait_for(lambda: not lab.run("h1", "ls", "/sys/class/infiniband").stdout, "its removal", 120)
    assert_only_problem(examine(lab, "h1"), "adapter", "has failed", "kernel's log")


def test_a_low_locked_memory_limit(lab):
    lab.set("h1", memlock=1)
    report = examine(lab, "h1", wrapper=["prlimit", "--memlock=65536"])
    assert_only_problem(report, "locked-memory", "64 KiB", "ulimit -l")


@pytest.mark.full
def test_restrictions_are_warnings(lab):
    Kernel(lab, "h1").bring_up_partitions()
    report = examine(lab, "h1", "--pkey=2")
    warnings = {name for name, check in report["checks"].items() if check["verdict"] == "warning"}
    assert warnings == {"hugepages", "ib_cm", "pkey", "umad"}
    assert report["checks"]["ib_ipoib"]["finding"].startswith("loaded")
    assert report["verdict"] == "warning" and report["vdev"]


def test_a_group_mtu_of_1024_rules_ipv6_out(lab):
    group = examine(lab, "h1", "--pkey=4")["checks"]["broadcast-group"]
    assert group["verdict"] == "warning" and "IPv6 cannot work" in group["finding"]


@pytest.mark.parametrize("default", ["Default=0x7fff, ipoib : ALL=limited, SELF=full;",
                                     "Default=0x7fff : ALL=full;"], ids=["limited", "no-group"])
@pytest.mark.parametrize("adapter", [0, 1])
def test_the_usable_partition_is_named(default, adapter):
    with Lab(hosts=1, adapters=2) as lab:
        guid = lab.gid(f"h1:{adapter}")[8:].hex()
        lab.set_partitions(f"{default}\nTenant=0x000b, ipoib : 0x{guid}=full;", restart=True)
        vdev = f"net_ipoib0,ibdev=mlx5_{adapter},port=1,pkey=0x800b"
        report = examine(lab, "h1")
        assert (report["vdev"], report["verdict"]) == (vdev, "warning")
        assert "pkey=0x800b" in report["checks"]["partition"]["cure"]
        assert examine(lab, "h1", "--pkey=b")["vdev"] == vdev


def test_a_slow_sa_is_a_warning(lab):
    lab.set("subnet", sa_delay_ms=600)
    report = examine(lab, "h1")
    assert report["vdev"] and "slow" in report["checks"]["sa"]["finding"]
    assert "OpenSM" not in str(report)


@pytest.mark.full
@pytest.mark.parametrize("settings, finding", [({"sa_busy": 100}, "busy"),
                                               ({"sa_loss": 100}, "too slow")])
def test_an_overloaded_sa_is_not_taken_for_a_stopped_one(lab, settings, finding):
    lab.set("subnet", **settings)
    report = examine(lab, "h1", "--self-test")
    assert_only_problem(report, "broadcast-group", finding, "load")
    assert "OpenSM" not in str(report)


@pytest.mark.full
@pytest.mark.parametrize("umad", [False, True])
def test_a_stopped_sm_is_one_problem_beside_ib0(lab, umad):
    Kernel(lab, "h1", "192.0.2.1/24", umad=umad)
    lab.sm("stop")
    report = examine(lab, "h1", "--self-test")
    assert_only_problem(report, "broadcast-group", "does not answer",
                        "OpenSM" if umad else "sminfo")
    assert "subnet-manager" not in report["checks"] and report["vdev"] is None


def test_connected_mode_depends_on_who_holds_the_class_and_not_on_the_module():
    with Site() as site, Bed(site) as bed:
        holder = bed.plug("h1", mode="connected")
        assert "another process" in examine(bed.lab, "h1")["checks"]["ib_cm"]["finding"]
        holder.close()
        bed.lab.add("h1")
        bed.lab.set("h1:1", ib_cm=1)
        free = examine(bed.lab, "h1")["checks"]["ib_cm"]
        assert free["verdict"] == "ok" and free["finding"].startswith("loaded, but")
        held = examine(bed.lab, "h1", "--ibdev=mlx5_1")["checks"]["ib_cm"]
        assert held["verdict"] == "warning" and "it holds" in held["finding"]


@pytest.mark.full
def test_a_slow_sa_is_a_warning_without_umad_too(lab):
    Kernel(lab, "h1", "192.0.2.1/24")
    lab.set("subnet", sa_delay_ms=5000)
    report = examine(lab, "h1")
    assert report["vdev"] and "slow" in report["checks"]["sa"]["finding"]


@pytest.mark.full
def test_ibacm_is_a_warning_where_the_kernel_asks_for_paths(lab):
    Kernel(lab, "h1", "192.0.2.1/24")
    assert "ibacm" not in examine(lab, "h1")["checks"]
    lab.run("h1", "touch", "/run/ibacm.pid")
    assert "stop ibacm" in examine(lab, "h1")["checks"]["ibacm"]["cure"]


def test_a_source_that_is_the_hosts_own_is_named(lab):
    report = examine(lab, "h1", "--ping=192.0.2.1", "--source=127.0.0.1")
    assert_only_problem(report, "ping", "--source 127.0.0.1 is in use", "--source")


def test_a_privileged_q_key_is_one_problem():
    with Lab(hosts=1, partitions="Default=0x7fff, ipoib, Q_Key=0x80000b1b : ALL=full;") as lab:
        report = examine(lab, "h1", "--self-test")
    assert_only_problem(report, "broadcast-group", "privileged", "CAP_NET_RAW")
    assert report["vdev"] is None


def test_it_does_not_disturb_an_application_on_the_same_port():
    with Site() as site, Bed(site) as bed:
        running, other = bed.port("h1"), bed.port("h2")
        assert examine(bed.lab, "h1")["vdev"]
        packet = packets.udp("198.51.100.1", "255.255.255.255")
        other.send(other.frame(b"\xff" * 6, packet))
        assert running.receive()[0].packet == packet
        assert packets.mgid() in bed.lab.groups("h1")


def test_a_report_that_cannot_be_written_is_a_failure(lab):
    done = lab.run("h1", "sh", "-c", '"$0" --json >/dev/full', DOCTOR, check=False)
    assert done.returncode == 1 and "No space left" in done.stdout


def test_ping_reaches_linux(lab):
    with LinuxGuest(lab) as guest:
        guest.hosts[0].add_addresses("192.0.2.1/24", "2001:db8::1/64")
        for options, finding in [(["192.0.2.1"], "answers ARP"), (["2001:db8::1"], "answers ping"),
                                 (["192.0.2.1", "--source=192.0.2.9"], "answers ping")]:
            check = examine(lab, "h1", "--ping", *options)["checks"]["ping"]
            assert check["verdict"] == "ok" and finding in check["finding"]
        assert_only_problem(examine(lab, "h1", "--ping=192.0.2.2", "--source=192.0.2.1"), "ping",
                            "--source 192.0.2.1 is in use", "--source another")
    assert_only_problem(examine(lab, "h1", "--ping=192.0.2.1"), "ping", "does not answer",
                        "partition")


@pytest.mark.full
def test_a_source_off_the_peers_subnet_is_named(lab):
    with LinuxGuest(lab) as guest:
        guest.hosts[0].add_addresses("192.0.2.1/24")
        assert_only_problem(examine(lab, "h1", "--ping=192.0.2.1", "--source=198.51.100.9"),
                            "ping", "is there", "--source an unused address in the peer's subnet")


@pytest.mark.parametrize("options", [["--pkey=zz"], ["--ping=host"], ["--frobnicate"], ["extra"],
                                     ["--ping=::1", "--source=192.0.2.1"], ["--ping=ff02::1"],
                                     ["--ping=224.0.0.1"], ["--ping=0.0.0.0"],
                                     ["--self-test=nothing"], ["--ibdev=" + "x" * 64]])
def test_wrong_usage(options):
    done = subprocess.run([DOCTOR, *options], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and done.stderr
