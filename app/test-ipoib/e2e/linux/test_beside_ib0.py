# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The driver on Linux's own mlx5 drivers, while the kernel's ib0 carries TCP on the same port."""

import os
import subprocess
import sys

import pytest

from harness import eal, packets
from harness.bed import Bed, Site
from harness.kernel import Kernel
from harness.linux import LinuxHost, Station, Stream
from harness.netns import tcp_transfer
from harness.paths import BUILD, ROOT
from harness.port import pump
from harness.wait import wait_for

IB0, PEER, GROUP = "10.0.0.1", "10.0.0.3", "239.1.2.3"
OUT_OF_BUFFER = "/sys/class/infiniband/mlx5_0/ports/1/hw_counters/out_of_buffer"
full = pytest.mark.full


@pytest.fixture(scope="module")
def site():
    with Site(hosts=3) as made:
        Kernel(made.lab, "h1", f"{IB0}/24", umad=True)
        yield made


@pytest.fixture
def stream(bed):
    peer = Station(bed.stack(bed.port("h3"), f"{PEER}/24").prefix, "ib0")
    ib0 = LinuxHost(bed.lab, "h1")
    ib0.flush_neighbours()
    with Stream(ib0, peer, PEER) as made:
        made.wait_flowing()
        yield made


def wait_heard(sender, to, receiver, tag):
    packet = packets.udp("10.0.0.11", to if isinstance(to, str) else "10.0.0.12", tag.encode())

    def heard():
        sender.send_to(to, packet)
        return any(frame.packet == packet for frame in receiver.poll(64, 0.2))
    wait_for(heard, f"a packet after {tag}", 120)


def flap(lab, port):
    lab.link("h1", False)
    port.wait_link(False)
    lab.link("h1", True)


FAULTS = {
    "a link flap": flap,
    "an SM restart": lambda lab, _: lab.sm("restart"),
    "a new LID": lambda lab, _: lab.set_lid("h1", lab.lid("h1") + 20),
    "a QP error": lambda lab, _: lab.fault("h1", "qp-error"),
    "a send error": lambda lab, _: lab.fault("h1", "send-error"),
}


@pytest.mark.parametrize("control, datapath", [
    ("rdmacm", "direct"), ("umad", "verbs"), pytest.param("rdmacm", "verbs", marks=full),
    pytest.param("umad", "direct", marks=full)])
def test_the_port_and_ib0_both_outlive_each_fault(bed, stream, control, datapath):
    port, peer = bed.port("h1", control=control), bed.port("h2")
    port.join(GROUP)
    for name, fault in FAULTS.items():
        fault(bed.lab, port)
        wait_heard(port, peer, peer, name)
        wait_heard(peer, port, port, name)
        wait_heard(peer, GROUP, port, name)
        stream.wait_flowing()


def test_the_lab_counts_and_holds_the_ports_queues_and_not_the_kernels(bed, stream):
    port, peer = bed.port("h1"), bed.port("h2")
    generator, sink = port.generate(peer), peer.sink()
    pump(generator, sink, 1)
    assert {each.kind for each in bed.lab.objects("h1")} >= {"context", "pd", "mr", "cq", "ud_qp"}
    before = bed.lab.counters("h1")
    bed.lab.set("h1", hold_sends=1)
    generator.allow(100)
    stream.wait_flowing()
    assert sink.counts()["packets"] == 1
    bed.lab.set("h1", hold_sends=0)
    sink.wait(101)
    change = bed.lab.counters("h1") - before
    assert change["tx_packets"] == 100 and change["kernel.tx_packets"] and change["doorbells"]


def test_out_of_buffer_is_the_firmwares(bed):
    port, peer = bed.port("h1", rx_descriptors=64), bed.port("h2")
    before = bed.lab.counters("h1")["rx_no_buffer"]
    peer.generate(port, 2000).wait(2000)
    wait_for(lambda: int(bed.lab.run("h1", "cat", OUT_OF_BUFFER).stdout)
             == bed.lab.counters("h1")["rx_no_buffer"] > before, "the drops to be counted")


def test_the_doctors_self_test_passes_and_disturbs_nobody(bed, stream):
    assert "Use --vdev=" in bed.lab.run("h1", BUILD / "dpdk-ipoib-doctor", "--self-test=-to-",
                                        "--time-limit=200", timeout=280).stdout
    stream.wait_flowing()


def test_the_router_routes(bed):
    here, there = (bed.stack(bed.port(f"h{n}"), f"10.{n}.0.2/24") for n in (2, 3))
    for n, stack in (2, here), (3, there):
        stack.ip(f"route add default via 10.{n}.0.1")
    host = LinuxHost(bed.lab, "h1")
    with host.start(BUILD / "dpdk-l3fwd-ipoib", *eal.options(prefix=host.prefix), *eal.ALONE,
                    eal.vdev(l2="native"), "--", "--addr=0,10.2.0.1/24", "--addr=0,10.3.0.1/24",
                    "--interrupts", ready="link up"):
        tcp_transfer(here, there, "10.3.0.2", 1_000_000)


def test_a_warning_of_the_kernel_fails_a_test(site):
    with pytest.raises(AssertionError, match="Linux warns:\n.* oh dear"):
        with Bed(site):
            site.lab.run("h1", "sh", "-c", "echo '<4>oh dear' >/dev/kmsg")


@full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("script, arguments, result", [
    ("devtools/demo.d", [], "Linux logged no warning"),
    ("app/test-ipoib/bench", ["64-byte"], "times fewer")])
def test_the_demo_and_the_benchmark_run_to_their_end(script, arguments, result):
    done = subprocess.run([sys.executable, ROOT / script / "kernel.py", *arguments],
                          env={**os.environ, "PYTHONPATH": str(ROOT / "app/test-ipoib/e2e")},
                          text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    assert result in done.stdout, done.stdout
