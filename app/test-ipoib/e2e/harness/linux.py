# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Hosts that run Linux's own mlx5 and ib_ipoib on a lab's subnet. See doc/lab_linux.rst.

    with Lab() as lab, LinuxGuest(lab, 2) as guest:
        l1, l2 = guest.hosts
        l1.add_addresses("192.0.2.1/24", "2001:db8::1/64")
        l2.add_addresses("192.0.2.2/24")
        l1.ping("192.0.2.2", sizes=[0, 2016, 5000])
        with l2.serve():
            l1.send_tcp("192.0.2.2", 1 << 20)
        assert guest.complaints() == []

A boot takes seconds and a command a tenth of one, so let a module's tests share a guest. A port
runs there as on any host: bed.port("l1").
"""

import json
import re
import select
import subprocess
import time
from typing import Any, Iterable, Literal, Optional, Sequence

from .lab import Counters, Lab
from .paths import BUILD
from .wait import wait_for

TRAFFIC_PORT = 5001
IP_HEADERS = {4: 20, 6: 40}
ICMP_HEADER = 8  # and UDP's

Mode = Literal["datagram", "connected"]


def ip_version(address: str) -> int:
    return 6 if ":" in address else 4


def payload_for(address: str, packet_size: int) -> int:
    """The ping or UDP payload that makes an IP packet of PACKET_SIZE bytes."""
    return packet_size - IP_HEADERS[ip_version(address)] - ICMP_HEADER


class Background:
    """A running command. Leaving the "with" block ends it."""

    def __init__(self, argv: Sequence[str]) -> None:
        self.process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *argv],
                                        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                        stderr=subprocess.STDOUT, bufsize=0)
        self.output = ""

    def __enter__(self) -> "Background":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def expect(self, pattern: str, timeout: float = 60) -> "re.Match[str]":
        """Waits until its output, from the start, has a match."""
        deadline = time.monotonic() + timeout
        stream = self.process.stdout
        assert stream
        while not (match := re.search(pattern, self.output, re.MULTILINE)):
            readable = select.select([stream], [], [], max(0, deadline - time.monotonic()))[0]
            data = stream.read(1 << 16) if readable else b""
            assert data, f"no '{pattern}' from {self.process.args!r}:\n{self.output}"
            self.output += data.decode(errors="replace")
        return match

    def read(self) -> str:
        """Its output so far."""
        stream = self.process.stdout
        assert stream
        while select.select([stream], [], [], 0)[0] and (data := stream.read(1 << 16)):
            self.output += data.decode(errors="replace")
        return self.output

    def wait(self, timeout: float = 60) -> int:
        """Returns its exit status; output is then complete."""
        if self.process.stdout and not self.process.stdout.closed:
            self.output += self.process.communicate(timeout=timeout)[0].decode(errors="replace")
        return self.process.returncode

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.wait(30)
        finally:
            self.process.kill()


class Station:
    """An interface of a Linux IP stack, whose commands run behind PREFIX.

    A LinuxHost is one. So is a namespace whose TAP device a port serves, which lets a test swap
    the two ends.
    """

    traffic = str(BUILD / "iblab-traffic")
    _dnsmasq = str(BUILD / "linux/tools/usr/sbin/dnsmasq")

    def __init__(self, prefix: Sequence[str], interface: str) -> None:
        self.prefix = list(prefix)
        self.interface = interface

    def run(self, *command: object, check: bool = True, stdin: str = "",
            timeout: float = 120) -> "subprocess.CompletedProcess[str]":
        """Runs a command to its end; stdout includes stderr."""
        done = subprocess.run([*self.prefix, *map(str, command)], input=stdin, text=True,
                              errors="replace", timeout=timeout, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, check=False)
        assert not (check and done.returncode), f"{command} gave {done.returncode}:\n{done.stdout}"
        return done

    def sh(self, script: str) -> str:
        """Runs a script that must not fail, and returns its output."""
        return self.run("sh", "-ec", script).stdout

    def start(self, *command: object, ready: Optional[str] = None) -> Background:
        """Starts a command, and waits for the pattern READY in its output."""
        started = Background([*self.prefix, *map(str, command)])
        try:
            if ready is not None:
                started.expect(ready)
        except BaseException:
            started.stop()
            raise
        return started

    def ip(self, *lines: str) -> str:
        """Runs ip commands in one process: ip("route add default via 192.0.2.9", ...)."""
        return self.run("ip", "-batch", "-", stdin="\n".join(lines) + "\n").stdout

    def ip_json(self, words: str) -> list[dict[str, Any]]:
        return list(filter(None, json.loads(self.run("ip", "-json", *words.split()).stdout)))

    def sysctl(self, settings: dict[str, object]) -> None:
        """Keys are paths below /proc/sys/net, in which {} stands for the interface."""
        self.sh("\n".join(f"echo {value} >/proc/sys/net/{key.format(self.interface)}"
                          for key, value in settings.items()))

    def add_addresses(self, *prefixes: str) -> None:
        """They work at once: IPv6 ones skip duplicate address detection."""
        self.ip(*(f"address replace {prefix} dev {self.interface} "
                  + ("nodad" if ip_version(prefix) == 6 else "broadcast +") for prefix in prefixes))

    def addresses(self, flag: Optional[str] = None) -> list[str]:
        """Those that are usable, or those with a FLAG such as dadfailed or dynamic."""
        found = self.ip_json(f"address show dev {self.interface}")[0]["addr_info"]
        return [each["local"] for each in found
                if (each.get(flag) if flag else not each.get("tentative"))]

    def link_local(self) -> str:
        return wait_for(lambda: next((a for a in self.addresses() if a.startswith("fe80:")), None),
                        f"a link-local address on {self.interface}")

    def link_address(self) -> bytes:
        return _octets(self.ip_json(f"link show dev {self.interface}")[0]["address"])

    def mtu(self) -> int:
        return int(self.ip_json(f"link show dev {self.interface}")[0]["mtu"])

    def set_mtu(self, mtu: int) -> None:
        self.ip(f"link set {self.interface} mtu {mtu}")

    def neighbour(self, address: str) -> Optional[bytes]:
        """The link address that the stack has for ADDRESS."""
        found = self.ip_json(f"neighbour show to {address} dev {self.interface}")
        return _octets(found[0]["lladdr"]) if found and "lladdr" in found[0] else None

    def flush_neighbours(self) -> None:
        self.ip(f"neighbour flush dev {self.interface}")

    def ping(self, address: str, *, sizes: Iterable[int] = (56,), count: int = 1,
             options: str = "") -> str:
        """Sends COUNT requests with each payload size. Every one must come back unchanged."""
        # One request a process: after a first answer, ping waits only two round trips for more.
        words = [str(size) for size in sizes for _ in range(count)]
        output = self.sh(f"for size in {' '.join(words)}; do "
                         f"ping -n -c 1 -W 20 -s $size {options} {self._scoped(address)}; done")
        assert output.count(" 1 received, 0% packet loss") == len(words), output
        assert not re.search("wrong data|truncated|BAD CHECKSUM", output), output
        return output

    def reaches(self, address: str, *, size: int = 56, timeout: float = 1) -> bool:
        """Whether one ping is answered in time."""
        return self.run("ping", "-n", "-c", 1, "-W", timeout, "-s", size, self._scoped(address),
                        check=False).returncode == 0

    def wait_until_reaches(self, address: str, timeout: int = 60) -> None:
        """Pings until one is answered, for when a change may lose the first few."""
        wait_for(lambda: self.reaches(address, timeout=0.3), f"an answer from {address}", timeout)

    def serve(self, *groups: str, port: int = TRAFFIC_PORT) -> Background:
        """Answers send_tcp() and send_udp(), at its own addresses and in the multicast GROUPS."""
        return self.start(self.traffic, "serve", *["-i", self.interface] * bool(groups), port,
                          *groups, ready="^ready")

    def send_tcp(self, address: str, *sizes: int, port: int = TRAFFIC_PORT) -> None:
        """A connection for each size. The length and CRC-32 of what arrived must be right."""
        self._send("tcp", [], port, address, sizes)

    def send_udp(self, address: str, *sizes: int, port: int = TRAFFIC_PORT,
                 repeat: bool = False) -> None:
        """A datagram for each size, checked likewise. REPEAT allows for a join still under way."""
        first = address.split(".")[0]
        local = address.startswith("ff") or (first.isdigit() and int(first) >= 224)
        self._send("udp", ["-r"] * repeat + ["-i", self.interface] * local, port, address, sizes)

    def dnsmasq(self, *options: str) -> Background:
        """Serves DHCP or router advertisements on the interface, as the OPTIONS say."""
        return self.start(self._dnsmasq, "--no-daemon", "--conf-file=", "--port=0", "--no-ping",
                          "--leasefile-ro", f"--interface={self.interface}", *options,
                          ready="started")

    def _send(self, protocol: str, options: list[str], port: int, address: str,
              sizes: Sequence[int]) -> None:
        output = self.run(self.traffic, protocol, *options, port, self._scoped(address),
                          *sizes).stdout
        intact = re.findall(r"^sent (\d+):(\w+) arrived \1:\2$", output, re.MULTILINE)
        assert [int(length) for length, _ in intact] == list(sizes), output

    def _scoped(self, address: str) -> str:
        scoped = address.startswith(("fe80:", "ff02:")) and "%" not in address
        return f"{address}%{self.interface}" if scoped else address


class Stream:
    """TCP connections from SENDER to the ADDRESS of RECEIVER, one after another, each checked."""

    def __init__(self, sender: Station, receiver: Station, address: str) -> None:
        self._server = receiver.serve()
        self._client = sender.start("sh", "-c", f"while :; do {sender.traffic} tcp {TRAFFIC_PORT} "
                                                f"{address} 100000; sleep 0.5; done")

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        with self._server:
            self._client.stop()

    def arrived(self) -> int:
        """The bytes so far, all of which must have been intact."""
        output = self._client.output if self._client.process.returncode else self._client.read()
        reports = re.findall(r"^sent (\S+) arrived (\S+)\n", output, re.MULTILINE)
        assert all(sent == came for sent, came in reports), output
        return sum(int(sent.split(":")[0]) for sent, _ in reports)

    def wait_flowing(self) -> None:
        before = self.arrived()
        wait_for(lambda: self.arrived() > before, "TCP to flow", 120)


def _octets(text: str) -> bytes:
    return bytes.fromhex(text.replace(":", ""))


class LinuxHost(Station):
    """An ib_ipoib interface: ib0 of the lab's host NAME, or a P_Key child of it."""

    traffic = "iblab-traffic"
    _dnsmasq = "dnsmasq"

    def __init__(self, lab: Lab, name: str, interface: str = "ib0") -> None:
        super().__init__(lab.prefix(name), interface)
        self.lab = lab
        self.name = name
        self._sysfs = f"/sys/class/net/{interface}"

    def qpn(self) -> int:
        return int.from_bytes(self.link_address()[1:4], "big")

    def gid(self) -> bytes:
        return self.lab.gid(self.name)

    def wait_for_carrier(self) -> None:
        wait_for(lambda: self.sh(f"read s <{self._sysfs}/operstate; echo $s") == "up\n",
                 f"carrier on {self.interface} of {self.name}", 60)

    def set_up(self, up: bool) -> None:
        """Going down costs the IPv6 addresses and the routes. The QPN stays."""
        self.ip(f"link set {self.interface} {'up' if up else 'down'}")
        if up:
            self.wait_for_carrier()

    def set_mode(self, mode: Mode) -> None:
        """Linux then sets the MTU: 65520, or the broadcast group's. An enhanced interface has no
        connected mode, and is first restarted as a basic one."""
        if mode == "connected" and "enhanced_ipoib=1" in self.lab.iblab("set", self.name):
            self.lab.set(self.name, enhanced_ipoib=0)
            self.restart()
        self.sh(f"echo {mode} >{self._sysfs}/mode")

    def restart(self) -> None:
        """Reloads the adapter's driver: ib0 has carrier and a new QPN, and nothing else."""
        self.lab.iblab("linux", "restart", self.name)

    def add_child(self, pkey: int) -> "LinuxHost":
        """Returns the interface of a further partition, once it has carrier."""
        child = LinuxHost(self.lab, self.name, f"{self.interface}.{pkey | 0x8000:04x}")
        self.ip(f"link add link {self.interface} name {child.interface} type ipoib pkey {pkey:#x}")
        child.set_up(True)
        return child

    def delete(self) -> None:
        """Removes a child."""
        self.ip(f"link delete {self.interface}")

    def adapter_counters(self) -> Counters:
        """What the adapter sent, received and dropped, for all of the host's interfaces."""
        return Counters((name.removeprefix("kernel."), value) for name, value
                        in self.lab.counters(self.name).items() if name.startswith("kernel."))

    def counters(self) -> Counters:
        """The interface's (rx_packets), the IP stack's (Ip.InHdrErrors, Icmp6InErrors) and the
        adapter's (adapter.rx_rc)."""
        lines = self.sh("cat /proc/net/snmp6; echo; "
                        f"cd {self._sysfs}/statistics; grep '' *; echo; "
                        "exec cat /proc/net/snmp /proc/net/netstat")
        listed, statistics, tables = (part.splitlines() for part in lines.split("\n\n"))
        found = Counters((name, int(value)) for name, value in map(str.split, listed))
        found.update((f"adapter.{name}", value) for name, value in self.adapter_counters().items())
        found.update((name, int(value)) for name, value in (s.split(":") for s in statistics))
        for names, values in zip(tables[::2], tables[1::2]):
            group, *columns = names.split()
            if group != "IcmpMsg:":  # Its columns come and go.
                found.update((f"{group[:-1]}.{column}", int(value))
                             for column, value in zip(columns, values.split()[1:]))
        return Counters(item for item in found.items() if "Type" not in item[0])

    def errors(self) -> dict[str, int]:
        """The counters of bad or dropped packets that are not zero."""
        return {name: value for name, value in self.counters().items()
                if value and _ERROR_COUNTERS.fullmatch(name)}

    def dhcp_client(self) -> Background:
        """Keeps a lease as RFC 4390 says; see lease()."""
        return self.start("dhcp-client", self.interface)

    def lease(self) -> str:
        """Waits for the address that dhcp_client() gets."""
        return wait_for(lambda: next((a for a in self.addresses("dynamic") if "." in a), None),
                        f"a DHCP lease on {self.name}", 60)


_ERROR_COUNTERS = re.compile(
    r"[rt]x_(\w+_)?errors|[rt]x_dropped|adapter\.(error_completions|rx_(no|bad)_\w+|rnr_naks)"
    r"|(Ip|IpExt|Icmp|Udp|Tcp)(\.|6)(In(Hdr|Addr|Csum|)Err(or)?s|InTruncatedPkts|ReasmFails"
    r"|InUnknownProtos|InTooBigErrors)")


class LinuxGuest:
    """One emulated machine whose COUNT hosts l1..lN each have an adapter and an IP stack.

    They start with carrier, in datagram mode and with no address but the link-local one. A second
    guest in a lab needs another NAME for its hosts. The interfaces are enhanced, but for those of
    the hosts in BASIC. OPTIONS are those of "iblab linux up".
    """

    def __init__(self, lab: Lab, count: int = 1, *, name: str = "l", basic: Sequence[str] = (),
                 options: Sequence[str] = ("--cpus=1",)) -> None:
        self.lab = lab
        self.hosts = [LinuxHost(lab, f"{name}{n + 1}") for n in range(count)]
        self._words = [*options, *(host.name + "=basic" * (host.name in basic)
                                   for host in self.hosts)]

    def __enter__(self) -> "LinuxGuest":
        self.lab.iblab("linux", "up", *self._words)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        warnings = self.complaints()
        self.lab.iblab("linux", "down", self.hosts[0].name)
        assert failure or not warnings, "Linux warns:\n" + "\n".join(warnings[:60])

    def kernel(self) -> str:
        return self.hosts[0].run("uname", "-rv").stdout.strip()

    def complaints(self) -> list[str]:
        """The kernel's warnings and worse since the last call."""
        return self.lab.kernel_warnings()
