# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite processes: DPDK's multi-process examples, unmodified, on either kind of host."""

from contextlib import ExitStack

import pytest

from harness import apps, eal, packets
from harness.bed import Bed, Site
from harness.kernel import Kernel
from harness.processes import eal_options, shared_memory
from harness.testpmd import with_plugin

LEFT, RIGHT = "10.0.0.1", "10.0.1.1"
SENDER, RECEIVER = "10.0.0.2", "10.0.1.2"
PARTITIONS = "Default=0x7fff, ipoib: ALL=full; Right=0x0123, ipoib: ALL=full;"

# The command lines of a primary and its secondaries. Both forward from port 0 to port 1.
PROGRAMS = {
    "symmetric": [("symmetric_mp", "-p3", "--num-procs=2", f"--proc-id={n}") for n in range(2)],
    "client_server": [("mp_server", "-p3", "-n2"), ("mp_client", "-n0"), ("mp_client", "-n1")],
}


@pytest.fixture(scope="module", params=["preloaded", "kernel"])
def site(request):
    for name in {program[0] for each in PROGRAMS.values() for program in each}:
        apps.built(name)
    with Site(hosts=2, partitions=PARTITIONS) as made:
        if request.param == "kernel":
            Kernel(made.lab, "h1", umad=True)
        elif reason := eal.hugepages_missing(128):
            pytest.skip(reason)
        yield made


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_process_forwards_its_share(site, name, tmp_path):
    with ExitStack() as stack:
        bed = stack.enter_context(Bed(site))
        prefix = stack.enter_context(shared_memory(bed.lab.prefix("h1"), tmp_path))
        for number, (program, *options) in enumerate(PROGRAMS[name]):
            ports = [] if number else [eal.vdev(0, ip=LEFT), eal.vdev(1, ip=RIGHT, pkey="0x8123")]
            stack.enter_context(apps.running(
                [*prefix, *apps.POLLER, "stdbuf", "-oL", *with_plugin(apps.built(program)),
                 *eal_options(prefix, tmp_path, number), *ports, "--", *options],
                "Finished Process Init"))
        sender = bed.port("h2", ip=SENDER, peer=f"02:00:00:00:aa:01@{LEFT}")
        receiver = bed.port("h2", ip=RECEIVER, pkey="0x8123")
        # RSS or the server deals these out, so all arrive only if all processes forward.
        sent = {packets.udp(f"10.9.0.{n}", RECEIVER, size=100 * n) for n in range(1, 17)}
        sender.send(*(packets.ether(packets.mac("02:00:00:00:aa:01"), sender.mac, packet)
                      for packet in sent))
        while sent:
            sent.remove(receiver.expect(lambda m: m.packet in sent, timeout=120).packet)
