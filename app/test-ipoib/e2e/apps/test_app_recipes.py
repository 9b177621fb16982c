# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The recipes of doc/applications.rst, typed as the page shows them."""

import contextlib
import os
import signal

import pytest

from harness import eal, packets
from harness.manual import Reader, commands
from harness.wait import wait_for

FORWARDING = "Press enter to exit"


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    with Reader(tmp_path_factory.mktemp("recipes")) as made:
        made.shell(*commands("applications", "linux up"))
        yield made


@pytest.fixture
def shells(reader):
    """Two terminals. Linux has forgotten the ports of earlier recipes, as it would in a minute."""
    with reader.sitting():
        one, other = (reader.shell(*commands("applications", "export ON=")) for _ in range(2))
        one.run(*(f"build/iblab exec {host} ip neighbour flush all" for host in ("l1", "l2")))
        yield one, other


@pytest.mark.full
def test_testpmd_answers_ping_and_telemetry(shells):
    testpmd, ping = commands("applications", "--vdev=net_ipoib0 --")
    telemetry, pmdinfo = commands("applications", "dpdk-telemetry.py")
    shells[0].start(testpmd, FORWARDING)
    shells[1].run(ping)
    assert '"10.0.0.101"' in shells[1].run(telemetry)
    assert "pkey=" in shells[1].run(pmdinfo)
    shells[0].interrupt()


@pytest.mark.full
def test_l3fwd_and_l3fwd_power_route(shells):
    *setup, l3fwd, ping = commands("applications", "--rule_ipv4")
    shells[0].run(*setup)
    shells[0].start(l3fwd, "entering main loop")
    shells[1].run(ping)
    assert shells[0].interrupt() == 0

    l3fwd, ping = commands("applications", "--interrupt-only")
    shells[0].start(l3fwd, "entering main interrupt loop")
    shells[1].run(ping)
    assert shells[0].interrupt() == 0


@pytest.mark.full
def test_open_vswitch_bridges_ping_and_dhcp(reader, shells):
    server, client = commands("applications", "udhcpc")
    shells[0].run("export TMPDIR=$PWD")
    try:
        shells[0].run(*commands("applications", "ovsdb-tool"), *commands("applications", "add-br"))
        shells[1].start(server, "started")
        assert "lease of 10.0.0." in shells[0].run(client)
        shells[0].run(*commands("applications", "kill $(cat"))
        wait_for(lambda: not any(reader.folder.glob("tmp.*/*.pid")), "the daemons to end")
    finally:
        for file in reader.folder.glob("tmp.*/*.pid"):
            with contextlib.suppress(OSError):
                os.kill(int(file.read_text()), signal.SIGKILL)


@pytest.mark.full
def test_a_bond_answers_without_its_first_link(shells):
    add, testpmd, *fail_over = commands("applications", "net_bonding0")
    shells[0].run(add)
    shells[0].start(eal.bonding(testpmd.replace("slave=", "member=")), FORWARDING)
    shells[1].run(fail_over[1], *fail_over)
    shells[0].interrupt()


def test_static_macs_hold_from_the_first_packet(bed):
    a, b = (bed.port(host, **dict(word.split("=") for word in vdev.split(",")[1:]))
            for host, vdev in zip(("h1", "h2"), commands("applications", "ipoib0,mac=")))
    frame = packets.ether(b.mac, a.mac, packets.udp("10.0.0.1", "10.0.0.2", size=100))
    a.sink()
    a.send(frame)
    b.expect(lambda m: m.data == frame)


def test_the_multicast_commands_join(bed):
    pmd = bed.testpmd("h1")
    for command in commands("multicast", "mcast_addr"):
        pmd.command(command)
    wait_for(lambda: packets.mgid("239.1.2.3") in bed.lab.groups("h1"), "the group")
    assert "Allmulticast mode: enabled" in pmd.command("show port info 0")
