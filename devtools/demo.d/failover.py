# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""TCP lives through the faults of a pair of gateways under stock keepalived and FRR."""

from contextlib import ExitStack
from typing import Callable

from harness.lab import Lab
from harness.linux import LinuxGuest
from harness.pair import Gateway, Pair, Stream
from harness.router import IB_HOST, IB_ROUTER, attach

ECHO_PORT = 7
TOPOLOGY = """\
                        +- gateway 1: l3fwd-ipoib, keepalived, FRR -+
  Linux ib_ipoib  IPoIB |  .11                                  .11 | Ethernet  router   server
  192.0.2.2 ------------+  192.0.2.1    shared by VRRP 198.51.100.1 +---------- BGP ---- 203.0.113.2
                        |  .12                                  .12 |           .254
                        +- gateway 2: l3fwd-ipoib, keepalived, FRR -+
"""


def main() -> None:
    print("Starting a simulated subnet, OpenSM, a Linux guest and two gateways...", flush=True)
    with Lab(hosts=2) as lab, LinuxGuest(lab) as guest, Pair(lab) as pair, ExitStack() as stack:
        linux, (first, second) = guest.hosts[0], pair.gateways
        attach(linux, IB_HOST, IB_ROUTER)
        stack.enter_context(linux.start("socat", "-dd", f"TCP6-LISTEN:{ECHO_PORT},fork", "PIPE",
                                        ready="listening"))
        pair.wait_for_master(first)
        streams = [stack.enter_context(Stream(pair.server, address, ECHO_PORT))
                   for address in IB_HOST]
        limit = pair.vrrp_timeout + 1
        print(f"\n{TOPOLOGY}\nThe server keeps one TCP stream of each IP version to the Linux host."
              f"\nVRRP's time-out is {pair.vrrp_timeout:.2f} s, so a gap may be {limit:.2f} s.\n"
              f"\n{'':42}{'master':12}longest gap: IPv4   IPv6", flush=True)

        def step(title: str, action: Callable[[], None], master: Gateway) -> float:
            marks = [stream.mark() for stream in streams]
            action()
            pair.wait_for_master(master)
            gaps = [stream.longest_gap(mark) for stream, mark in zip(streams, marks)]
            print(f"{title:42}{master.name:22}" + "".join(f"{gap:5.2f} s" for gap in gaps),
                  flush=True)
            return max(gaps)

        worst = max(
            step("The router of gateway 1 is killed", first.kill_router, second),
            step("It is started again", first.start_router, first),
            step("Its InfiniBand cable is pulled", lambda: lab.link(first.host, False), second),
            step("The cable is put back", lambda: lab.link(first.host, True), first),
            step("Its adapter fails", lambda: lab.fault(first.host, "fatal"), second),
            step("The adapter returns", lambda: lab.fault(first.host, "restore"), first))
        if worst > limit:
            raise SystemExit(f"The demo failed: a gap of {worst:.2f} s is too long.")
        print(f"\nBoth streams lived, and every byte came back intact. Longest gap: {worst:.2f} s.")


if __name__ == "__main__":
    main()
