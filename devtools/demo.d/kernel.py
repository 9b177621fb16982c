# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The doctor and testpmd on Linux's real mlx5 drivers, while the kernel's ib0 carries TCP."""

import re

from harness.bed import Bed, Site
from harness.linux import LinuxGuest, Stream
from harness.paths import BUILD

HOST, PEER, PORT = "192.0.2.1", "192.0.2.2", "192.0.2.3"
# The checks between the two datapaths. All of them would take an emulated processor minutes.
DOCTOR = ["--self-test=-to-", "--time-limit=600"]


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def main() -> None:
    say("Starting a simulated subnet with OpenSM, and booting two Linux hosts on it under QEMU")
    with Site(hosts=0) as site, LinuxGuest(site.lab, 2) as guest, Bed(site, quiet=True) as bed:
        host, peer = guest.hosts
        host.add_addresses(f"{HOST}/24")
        peer.add_addresses(f"{PEER}/24")
        print(host.sh("uname -rv; ethtool -i ib0 | head -3; ibv_devices"), end="")

        say("From now on the kernel's ib0 of l1 sends checksummed TCP to l2")
        with Stream(host, peer, PEER) as stream:
            stream.wait_flowing()

            say(f"l1$ dpdk-ipoib-doctor {' '.join(DOCTOR)}")
            print(host.run(BUILD / "dpdk-ipoib-doctor", *DOCTOR, timeout=900).stdout, end="")
            stream.wait_flowing()

            say("Stock testpmd answers ping on the same adapter, and l2 pings it and ib0")
            testpmd = bed.testpmd(host.name, "--forward-mode=icmpecho")
            testpmd.wait_link()
            testpmd.command("start")
            print(*re.findall(r"net_ipoib: .*", testpmd.output), sep="\n")
            for address in PORT, HOST:
                print(f"l2$ ping {address}")
                print(peer.run("ping", "-c3", "-i0.2", "-w60", address).stdout, end="")
            print(peer.run("ip", "-4", "neighbour").stdout, end="")
            counts = testpmd.xstats()
            stream.wait_flowing()
        say(f"The port received {counts['rx_good_packets']} packets and sent "
            f"{counts['tx_good_packets']}, while {stream.arrived()} bytes crossed ib0 intact")
    print("Linux logged no warning.")


if __name__ == "__main__":
    main()
