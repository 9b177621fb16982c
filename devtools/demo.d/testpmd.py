# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The kernel's ping and iperf3 cross a simulated subnet through the distribution's testpmd."""

import os
import sys

from harness.bed import Bed, Site
from harness.netns import Namespace
from harness.paths import BUILD, ROOT
from harness.wait import wait_for

CAPTURE = BUILD / "demo.pcap"
PICTURE = """
   h1: 192.0.2.1, 2001:db8::1                          h2: 192.0.2.2, 2001:db8::2
   kernel - TAP - testpmd - net_ipoib == switch == net_ipoib - testpmd - TAP - kernel
                                         OpenSM
"""


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def show(namespace: Namespace, command: str) -> None:
    heading(f"h1$ {command}")
    done = namespace.run(*command.split(), check=False)
    print(done.stdout.rstrip(), flush=True)
    if done.returncode:
        sys.exit(f"demo: '{command}' failed")


def main() -> None:
    heading("Starting a subnet: simulated adapters and switch, real OpenSM")
    print(PICTURE.strip("\n"), flush=True)
    with Site(hosts=2, capture=CAPTURE) as site, Bed(site, quiet=True) as bed:
        heading("Starting dpdk-testpmd --vdev=net_ipoib0,mac=M --vdev=net_tap0,mac=M on each host")
        (pmd, one), (_, two) = (bed.testpmd_stack(f"h{n}", f"192.0.2.{n}/24", f"2001:db8::{n}/64")
                                for n in (1, 2))
        print(pmd.command("show port summary all").rstrip())

        show(one, "ping -c 3 -i 0.2 -w 20 192.0.2.2")
        show(one, "ping -6 -c 3 -i 0.2 -w 20 2001:db8::2")
        two.spawn("iperf3", "--server", "--one-off")
        wait_for(lambda: two.run("ss", "-Hltn").stdout, "iperf3 to listen")
        # With --interval 0, iperf3 3.18 does not notice that all bytes have been sent.
        show(one, "iperf3 --client 192.0.2.2 --bytes 5M --connect-timeout 20000")
        print("That is the speed of the simulation, and says nothing of the driver's.")

        heading("Counters of net_ipoib on h1")
        for name, value in pmd.xstats().nonzero().items():
            print(f"{name:32}{value}")
    heading(f"The capture, for Wireshark: {os.path.relpath(CAPTURE, ROOT)}")


if __name__ == "__main__":
    main()
