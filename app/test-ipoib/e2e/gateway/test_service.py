# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The router as a service: systemd's protocol, signals, metrics, captures, and an LACP bond."""

import os
import re
import select
import shutil
import signal
import socket
import struct
import subprocess
from contextlib import ExitStack

import pytest

from harness import eal, packets
from harness.netns import Namespace
from harness.packets import udp
from harness.pair import SITE, stock
from harness.paths import ROOT
from harness.router import PROGRAM, Router, listen_on
from harness.wait import wait_for

SLOW, PARTNER = 0x8809, packets.mac("02:00:00:00:09:09")
ACTIVE, SHORT_TIMEOUT, AGGREGATES, IN_SYNC, COLLECTING, DISTRIBUTING = 1, 2, 4, 8, 16, 32


def fetch(namespace, path="/metrics"):
    with namespace.socket() as client:
        client.connect(("127.0.0.1", 9456))
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: gateway\r\n\r\n".encode())
        head, body = client.makefile(newline="").read().split("\r\n\r\n", 1)
    assert f"Content-Length: {len(body)}\r" in head
    return head.split()[1], body


@pytest.fixture
def notifications(tmp_path_factory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path_factory.mktemp("systemd") / "notify"))
        manager.settimeout(60)
        yield manager


@pytest.fixture(scope="module")
def shared_rig(make_shared_rig, tmp_path_factory):
    rules = tmp_path_factory.mktemp("access") / "rules"
    rules.write_text("# first\nR10.0.0.0/16 10.1.0.0/16 0 : 65535 9 : 9 17/0xff\n")
    return make_shared_rig("--kernel", "--metrics=9456", f"--access_ipv4={rules}")


def test_metrics_are_right_and_pass_promtool(rig):
    rig.exchange(*[udp("10.0.0.2", "10.1.0.2")] * 5, udp("10.0.0.2", "10.1.0.2", dport=1))
    status, text = fetch(rig.namespace)
    checked = subprocess.run([*stock("usr/bin/promtool"), "check", "metrics"], input=text,
                             text=True, capture_output=True)
    assert (status, checked.returncode, checked.stdout + checked.stderr) == ("200", 0, "")
    values = dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    for name, value in {
            "forwarded_total": 5, 'drops_total{reason="access"}': 1, 'port_up{port="1"}': 1,
            'access_packets_total{ip="4",line="0",rule="none"}': 1,
            'access_packets_total{ip="4",line="2",'
            'rule="R10.0.0.0/16 10.1.0.0/16 0 : 65535 9 : 9 17/0xff"}': 5}.items():
        assert values[f"l3fwd_{name}"] == str(value)
    assert int(values['l3fwd_port_tx_packets_total{port="1"}']) > 5
    assert all(f'l3fwd_drops_total{{reason="{name[5:]}"}}' in values if name.startswith("drop_")
               else f"l3fwd_{name}_total" in values for name in rig.router.counters())


def test_every_counter_and_option_is_in_the_reference(rig):
    page = (ROOT / "doc/gateway_reference.rst").read_text()
    options = re.findall(r"(?m)^  (--?[\w-]+)", rig.namespace.run(PROGRAM, "--help").stdout)
    assert [name for name in (*rig.router.counters(), *options) if f"``{name}" not in page] == []


def test_idle_or_odd_clients_do_not_keep_prometheus_waiting(rig):
    with ExitStack() as stack:
        for request in [b"GET /met"] * 20 + [b"\0" * 5000, b"x" * 5000]:
            client = stack.enter_context(rig.namespace.socket())
            client.connect(("127.0.0.1", 9456))
            client.sendall(request)
        assert [fetch(rig.namespace, path)[0] for path in ("/metrics", "/")] == ["200", "404"]


def test_systemd_hears_of_readiness_and_then_from_the_watchdog(make_rig, notifications):
    make_rig("--kernel", prefix=["env", f"NOTIFY_SOCKET={notifications.getsockname()}",
                                 "WATCHDOG_USEC=1000000"])
    assert [notifications.recv(99) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]


@pytest.mark.full
def test_the_watchdog_starves_while_an_lcore_is_stuck(tmp_path, notifications):
    """net_pcap blocks in its Tx burst once nobody reads the pipe that it writes to."""
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    request = packets.ether(packets.BROADCAST_MAC, PARTNER,
                            packets.arp(1, PARTNER, "10.0.0.2", "10.0.0.1"))
    frames = packets.write_pcap(tmp_path / "in.pcap", [request] * 5000)

    def heard(seconds):
        return bool(select.select([notifications], [], [], seconds)[0] and notifications.recv(99))

    with Router(["env", f"NOTIFY_SOCKET={notifications.getsockname()}", "WATCHDOG_USEC=200000"],
                [f"--vdev=net_pcap0,rx_pcap={frames},tx_pcap={pipe}"],
                ["--addr=0,10.0.0.1/24"]), open(reader, "rb", buffering=0) as output:
        wait_for(lambda: not heard(2), "the watchdog to fall silent")
        wait_for(lambda: output.read(1 << 20) is None and heard(0.1), "it to be fed again")


def test_sigterm_ends_it_while_a_reload_is_stuck(make_rig):
    rig = make_rig()
    rig.files[4].unlink()
    os.mkfifo(rig.files[4])
    rig.router.process.send_signal(signal.SIGHUP)
    with open(rig.files[4], "w"):
        rig.router.process.send_signal(signal.SIGHUP)
        rig.router.expect("an earlier reload is still reading")
        assert len(rig.exchange(udp("10.0.0.2", "10.1.0.2"))[1]) == 1
        assert rig.router.stop() == 0


def test_sigterm_ends_it_while_its_first_read_is_stuck(tmp_path):
    os.mkfifo(rules := tmp_path / "rules")
    with subprocess.Popen([PROGRAM, "--addr=0,10.0.0.1/8", "--rule_ipv4", rules]) as router:
        with open(rules, "w"):
            router.terminate()
            assert router.wait(30) == -signal.SIGTERM


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "dpdk-l3fwd-ipoib.service"
    text = (SITE / unit.name).read_text()
    unit.write_text(text.replace(f"/usr/bin/{PROGRAM.name}", str(PROGRAM)))
    done = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True,
                          text=True)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr


def test_dumpcap_captures_a_port(hugepages, tmp_path):
    if os.geteuid():
        pytest.skip("needs root to mount a hugetlbfs")
    (huge := tmp_path / "huge").mkdir()
    script = (f"mount -t hugetlbfs none {huge}; "
              '! test -d /sys/bus/pci || mount -t tmpfs none /sys/bus/pci/devices; exec "$@"')
    private = ["env", f"RUNTIME_DIRECTORY={tmp_path}"]
    with Namespace() as namespace:
        router = namespace.spawn("unshare", "--mount", "sh", "-ec", script, "sh", *private, PROGRAM,
                                 *eal.options(huge=True), f"--huge-dir={huge}",
                                 "--vdev=net_tap0,iface=wire", "--", "--addr=0,10.0.0.1/24",
                                 "--interrupts")
        assert any("link up" in line for line in router.stdout)
        namespace.ip("link set wire address 02:00:00:00:00:02", "address add 10.0.0.2/24 dev wire")
        namespace.spawn("ping", "-i0.05", "10.0.0.1")
        namespace.run("nsenter", f"--mount=/proc/{router.pid}/ns/mnt", *private, "dpdk-dumpcap",
                      "-i", "net_tap0", "-c", 20, "-w", tmp_path / "capture.pcapng")
        shown = namespace.run("tshark", "-r", tmp_path / "capture.pcapng").stdout
        assert "(ping) request" in shown and "(ping) reply" in shown
        router.terminate()
        assert router.wait(60) == 0


def lacpdu(number, actor):
    """A switch's answer to the router's ACTOR record, which agrees to everything."""
    state = ACTIVE | SHORT_TIMEOUT | AGGREGATES | IN_SYNC | COLLECTING | DISTRIBUTING
    return packets.ether(packets.mac("01:80:c2:00:00:02"), PARTNER, struct.pack(
        ">BB BBH6sHHHB3x BB18s BB14x 52x", 1, 1, 1, 20, 1, PARTNER, 1, 1, number + 1, state,
        2, 20, actor, 3, 16), SLOW)


def test_an_lacp_bond_negotiates_while_idle_and_only_then_has_a_link():
    with Namespace() as namespace, ExitStack() as stack:
        namespace.sysctl("net.ipv6.conf.default.disable_ipv6", 1)
        links = []
        for n in range(2):
            namespace.ip(f"link add member{n} up type veth peer name switch{n}",
                         f"link set switch{n} up")
            links.append(stack.enter_context(listen_on(namespace, f"switch{n}")))
        router = stack.enter_context(Router(
            namespace.prefix,
            [*(f"--vdev=net_af_packet{n},iface=member{n}" for n in range(2)),
             eal.bonding("--vdev=net_bonding0,mode=4,member=net_af_packet0,member=net_af_packet1")],
            ["--addr=2,10.0.0.1/24", "--interrupts"], lcores=2, ports=[]))

        def answer_until(wanted):
            while True:
                ready = select.select(links, [], [], 60)[0]
                assert ready, router.output()
                frame = ready[0].recv(2000)
                if wanted(frame):
                    return frame
                if frame[12:14] == SLOW.to_bytes(2, "big"):
                    ready[0].send(lacpdu(links.index(ready[0]), frame[18:36]))

        answer_until(lambda frame: frame[12:14] == SLOW.to_bytes(2, "big"))
        assert "link up" not in router.output()
        announcement = answer_until(lambda frame: frame[12:14] == b"\x08\x06")
        assert "port 2: link up" in router.output()
        for link in links:
            link.send(packets.ether(announcement[6:12], PARTNER,
                                    packets.arp(1, PARTNER, "10.0.0.2", "10.0.0.1")))
        answer_until(lambda frame: frame[:6] == PARTNER)
