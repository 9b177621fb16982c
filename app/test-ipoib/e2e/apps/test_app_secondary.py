# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""dpdk-proc-info and dpdk-dumpcap. Suite processes has the secondaries that use queues."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import eal, packets
from harness.manual import Reader, commands
from harness.processes import shared_memory
from harness.testpmd import Testpmd, plugin, with_plugin

A, B = "10.0.0.1", "10.0.0.2"


@pytest.fixture
def private_host(hugepages, tmp_path):
    with shared_memory([], tmp_path) as prefix:
        yield prefix


@pytest.fixture
def primary(bed, private_host, tmp_path):
    """A testpmd that sends packets back, and a call that has it do so once."""
    peer = bed.port("h2", ip=B)
    options = [*eal.options(2, huge=True), "--no-telemetry", f"--huge-dir={tmp_path}/huge"]
    with Testpmd([*private_host, *bed.lab.prefix("h1")], [eal.vdev(ip=A)],
                 ["--forward-mode=macswap"], eal=options) as pmd:
        def echo():
            packet = packets.udp(B, A, b"echo", size=1000)
            peer.send(packets.ether(packets.mac("02:00:00:00:aa:01"), peer.mac, packet))
            peer.expect(lambda m: m.packet == packet)
        pmd.wait_link()
        pmd.command("start")
        echo()
        yield pmd, echo
        echo()


def run(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          errors="replace", timeout=60)
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_proc_info_shows_the_primarys_port(private_host, primary, tmp_path):
    pmd, _ = primary

    def proc_info(*options):
        return run(*private_host, *with_plugin("dpdk-proc-info"), "--no-pci", "--", *options)
    assert re.search(r"TX-packets: 1 .*TX-bytes: +1014", proc_info("--stats"))
    with Reader(tmp_path) as reader:
        recipe = commands("applications", "dpdk-proc-info")[0]
        assert "link_changes: 1\n" in reader.shell(prefix=private_host).run(recipe)
    assert re.search(r"(?s)driver net_ipoib.*Link up.*descriptors", proc_info("--show-port"))
    assert re.search(r"firmware version: \d", proc_info("--firmware-version"))
    proc_info("--xstats-reset")
    assert pmd.xstats()["link_changes"] == 0


def test_dumpcap_captures_both_directions(private_host, primary, tmp_path):
    # It takes no EAL options, so the driver has to be where EAL looks by itself.
    libdir = Path(run("pkg-config", "--variable=libdir", "libdpdk").strip())
    [folder] = libdir.glob("dpdk/pmds-*")
    (added := tmp_path / "drivers").mkdir(0o755)
    shutil.copy(plugin(), added)
    run(*private_host, "mount", "-t", "overlay", "-o", f"lowerdir={added}:{folder}", "none", folder)
    # Processes agree on mempool drivers by load order, and testpmd is linked with one.
    with Reader(tmp_path) as reader:
        shell = reader.shell(prefix=[*private_host, f"LD_LIBRARY_PATH={plugin().parent}"])
        shell.start(commands("applications", "dpdk-proc-info")[1], "Packets captured")
        primary[1]()
        shell.expect(r"Packets captured: .*[2-9] ")
        assert shell.interrupt() == 0
    assert run("tshark", "-r", tmp_path / "ib0.pcapng", "-Y", "udp").count(f"{B} → {A}") == 2
