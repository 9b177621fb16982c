# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The lab's Linux hosts on their own, so that a failure elsewhere points at the driver."""

import os
import re
import signal
import subprocess
from contextlib import ExitStack

import pytest

from harness.lab import Lab, LabError
from harness.linux import LinuxGuest
from harness.paths import ROOT
from harness.terminal import Terminal
from harness.wait import wait_for


def test_a_command_has_its_streams_and_its_status(linux):
    data = os.urandom(1 << 20)
    done = subprocess.run([*linux.guest.hosts[0].prefix, "sh", "-c", "cat; echo oh >&2; exit 7"],
                          input=data, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (7, b"oh\n")
    assert done.stdout == data


def test_a_missing_program_is_reported(linux):
    done = linux.guest.hosts[0].run("no-such-program", check=False)
    assert done.returncode == 127 and "no-such-program: No such file" in done.stdout


def test_commands_run_side_by_side_and_end_with_their_callers(linux):
    host = linux.guest.hosts[2]
    with ExitStack() as stack:
        trapping, killed = (stack.enter_context(host.start("sh", "-c", script, ready="up"))
                            for script in ("trap 'exit 9' TERM; echo up; while :; do sleep 1; done",
                                           "echo up $$; exec sleep 1000"))
        pid = killed.expect(r"up (\d+)\n")[1]
        assert host.run("test", "-d", f"/proc/{pid}").returncode == 0
        trapping.process.send_signal(signal.SIGTERM)
        assert trapping.wait() == 9
        killed.process.kill()
        wait_for(lambda: host.run("test", "-d", f"/proc/{pid}", check=False).returncode,
                 "the command to end")


def test_a_reader_that_stalls_holds_up_no_other_command(linux):
    host = linux.guest.hosts[2]
    with host.start("yes", ready="y") as flood:
        assert host.sh("echo fine") == "fine\n"
        flood.process.kill()


@pytest.mark.parametrize("names, message", [(["h1"], "h1"), (["l1"], "l1"),
                                            (["a", "a"], "name of its own"),
                                            (["../a"], "name of its own")])
def test_a_name_that_is_taken_or_bad_is_refused(interop_site, names, message):
    with pytest.raises(LabError, match=message):
        interop_site[0].lab.iblab("linux", "up", *names)


def test_a_command_has_our_folder_environment_and_kind_of_input(linux):
    prefix = linux.guest.hosts[0].prefix
    script = 'echo "$PWD $WORD $(cat meson.build | wc -l)"'
    there, here = (subprocess.check_output([*each, "sh", "-c", script], cwd=ROOT,
                                           env={**os.environ, "WORD": "a b"})
                   for each in (prefix, []))
    assert there == here
    terminal = Terminal([*prefix, "sh", "-c", "test -t 1 && echo ready && exec sleep 1000"])
    wait_for(lambda: "ready" in terminal.output, "the command")
    terminal.type("\x03")
    assert terminal.process.wait(60) == -signal.SIGINT
    terminal.kill()


def test_an_enhanced_interface_has_the_adapters_offloads(linux):
    server, client = linux(1), linux(2)
    assert "mlx5_core" in client.station.run("ethtool", "-i", "ib0").stdout
    before = client.station.counters()
    client.station.ping(server.v4, sizes=[56, 2016], options="-M do")
    for address in server.addresses:
        client.station.send_tcp(address, 1 << 20)
    change = client.station.counters() - before
    assert change["adapter.segmented_sends"] and change["adapter.tx_bytes"] > 2 << 20
    assert re.search(r"rx_csum_complete: [1-9]", server.station.run("ethtool", "-S", "ib0").stdout)


@pytest.mark.full
def test_basic_interfaces_have_connected_mode():
    with Lab(hosts=0) as lab, LinuxGuest(lab, 2, basic=["l1"]) as guest:
        for number, host in enumerate(guest.hosts, 1):
            host.set_mode("connected")
            host.add_addresses(f"10.0.0.{number}/24")
        server, client = guest.hosts
        client.ping("10.0.0.1", sizes=[56, 65492], options="-M do")
        with server.serve():
            client.send_tcp("10.0.0.1", 1 << 20)
        assert client.adapter_counters()["rx_rc"]


@pytest.mark.full
def test_linux_gets_a_lease_from_linux(linux):
    server, client = linux(2).station, linux(3).station
    with server.dnsmasq("--dhcp-range=10.0.0.200,10.0.0.200"), client.dhcp_client():
        assert client.lease() == "10.0.0.200"
    client.restart()
    linux(3).configure()


@pytest.mark.full
def test_a_guest_follows_its_link_and_ends_with_its_lab():
    with Lab(hosts=1) as lab:
        a, b = LinuxGuest(lab, 2).__enter__().hosts
        address = b.link_local()
        a.link_local()
        lab.link("l2", False)
        assert not a.reaches(address)
        lab.link("l2", True)
        a.wait_until_reaches(address)
        sleeper = a.start("sh", "-c", "echo up; exec sleep 1000", ready="up")
    assert sleeper.wait() == 125 and "the guest ended" in sleeper.output
