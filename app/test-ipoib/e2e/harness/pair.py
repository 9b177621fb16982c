# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Two gateways under stock keepalived and FRR, set up from the files that the package ships.

    with Lab(hosts=2) as lab, Pair(lab) as pair:
        pair.wait_for_master(pair.gateways[0])

The gateways are on h1 and h2. Their Ethernet ports lead to a switch with a router that speaks BGP,
and behind that is a server.
"""

import json
import re
import shlex
import shutil
import signal
import socket
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Sequence

from .checkout import run
from .lab import Lab
from .linux import Background, Station
from .manual import shown
from .netns import Namespace
from .paths import DEPS, ROOT
from .router import ETHER_ROUTER, IB_ROUTER, Router, attach, with_length
from .wait import wait_for

SITE = ROOT / "examples/l3fwd-ipoib/site"
STOCK = DEPS / "gateway"
SERVER, SERVER_ROUTER = ("203.0.113.2", "2001:db8:5::2"), ("203.0.113.1", "2001:db8:5::1")
UPSTREAM = "198.51.100.254", "2001:db8:e::fe"
BACKUP_PRIORITY = 100

UPSTREAM_CONFIG = """
frr defaults datacenter
router bgp 65000
 bgp router-id 198.51.100.254
 no bgp default ipv4-unicast
 neighbor four peer-group
 neighbor four remote-as 65001
 neighbor six peer-group
 neighbor six remote-as 65001
 bgp listen range 198.51.100.0/24 peer-group four
 bgp listen range 2001:db8:e::/64 peer-group six
 address-family ipv4 unicast
  network 203.0.113.0/24
  neighbor four activate
 address-family ipv6 unicast
  network 2001:db8:5::/64
  neighbor six activate
"""


def stock(program: str) -> list[str]:
    """The command that runs a program of Debian's, such as "usr/sbin/keepalived"."""
    folders = [*STOCK.glob("usr/lib/*-linux-*"), *STOCK.glob("usr/lib/*-linux-*/frr")]
    return ["env", "LD_LIBRARY_PATH=" + ":".join(map(str, folders)), str(STOCK / program)]


def configure(number: int, more_frr: str) -> tuple[str, str]:
    """The frr.conf and keepalived.conf that the manual's commands give the first or second."""
    with tempfile.TemporaryDirectory() as etc:
        def follow(block: str) -> None:
            run("sh", "-ec", block.replace("/etc/", f"{etc}/").replace(
                "/usr/share/doc/dpdk-ipoib/examples", str(SITE)))

        frr, keepalived = Path(etc, "frr/frr.conf"), Path(etc, "keepalived/keepalived.conf")
        for path in frr, keepalived:
            path.parent.mkdir()
        shutil.copy(STOCK / "etc/frr/daemons", frr.parent)
        follow(shown("gateway", "bgpd=yes"))
        assert "\nbgpd=yes" in frr.with_name("daemons").read_text()
        frr.write_text(frr.read_text() + more_frr)
        if number:
            follow(shown("gateway", "priority 100"))
        return frr.read_text(), keepalived.read_text()


class Daemons:
    """FRR and perhaps keepalived, with a /run, users and processes that the host never sees."""

    def __init__(self, namespace: Namespace, frr: str, keepalived: str = "",
                 protocols: Sequence[str] = ("bgpd",)) -> None:
        self._namespace = namespace
        self._temporary = tempfile.TemporaryDirectory(prefix="daemons-")
        self._folder = folder = Path(self._temporary.name)
        for name, text in {"frr.conf": frr, "keepalived.conf": keepalived, "vtysh.conf": "",
                           "passwd": "root:x:0:0::/:\nfrr:x:0:0::/:\n",
                           "group": "root:x:0:\nfrr:x:0:\nfrrvty:x:0:frr\n"}.items():
            (folder / name).write_text(text)
        self._vtysh = [*stock("usr/bin/vtysh"), f"--vty_socket={folder}", f"--config_dir={folder}"]
        # What installing the package would have added to /etc.
        self._as_installed = [
            f"mount --bind {source} /etc/{source.name}"
            for source in (folder / "passwd", folder / "group", STOCK / "etc/pam.d")]
        script = [f"exec 3>&1 >{folder}/log 2>&1", "mount -t tmpfs none /run",
                  "mount -t tmpfs none /var/tmp", "mkdir /run/frr",
                  *self._as_installed,
                  *(shlex.join([*stock(f"usr/lib/frr/{name}"), "--daemon", "-P0", "-f/dev/null",
                                f"--vty_socket={folder}", f"--log=file:{folder}/log"])
                    for name in ("zebra", *protocols)),
                  shlex.join([*self._vtysh, "-f", f"{folder}/frr.conf"]), "echo ready >&3",
                  "exec " + shlex.join([*stock("usr/sbin/keepalived"), "--dont-fork", "--vrrp",
                                        "--log-console", "--no-syslog", "-f",
                                        f"{folder}/keepalived.conf"] if keepalived
                                       else ["sleep", "infinity"])]
        self._running = Background([*namespace.prefix, "unshare", "--mount", "--pid", "--fork",
                                    "--kill-child", "--mount-proc", "sh", "-ec", "\n".join(script)])

    def __enter__(self) -> "Daemons":
        try:
            self._running.expect("ready")
        except BaseException:
            print(self.log())
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._running.process.kill()
        self._running.wait()
        self._temporary.cleanup()

    def log(self) -> str:
        return (self._folder / "log").read_text(errors="replace")

    def _tell(self, *lines: str) -> str:
        return self._namespace.run(
            "unshare", "--mount", "sh", "-ec", "\n".join([*self._as_installed, 'exec "$@"']), "sh",
            *self._vtysh, *(f"--command={line}" for line in lines)).stdout

    def configure(self, *lines: str) -> None:
        self._tell("configure", *lines)

    def show(self, what: str) -> Any:
        # vtysh first remarks that PAM has no rule for accounts.
        return json.loads("{" + self._tell(f"show {what} json").split("{", 1)[1])


class Gateway:
    """One server of the pair: a namespace, with a veth in place of the Ethernet adapter."""

    def __init__(self, lab: Lab, number: int, namespace: Namespace, routers: ExitStack) -> None:
        self.name = f"gateway {number + 1}"
        self.host = f"h{number + 1}"
        self.namespace = namespace
        self._lab = lab
        self._routers = routers
        self.router: Router
        self.daemons: Daemons

    def start_router(self) -> None:
        given = dict(re.findall(r'(?m)^(\w+)="(.*)"', (SITE / "options").read_text()))
        ipoib = given["EAL_OPTIONS"].split()[-1]
        self.router = self._routers.enter_context(Router(
            [*self.namespace.prefix, *self._lab.prefix(self.host)],
            ["--vdev=net_af_packet0,iface=wire", f"--vdev={ipoib}"],
            [*given["ROUTER_OPTIONS"].split(), "--interrupts"]))

    def kill_router(self) -> None:
        self.router.status = self.router.stop(signal.SIGKILL)

    def shared_addresses(self) -> int:
        shown = self.namespace.ip("address show")
        return sum(f" {address}/" in shown for address in (*IB_ROUTER, *ETHER_ROUTER))

    def reaches_server(self) -> bool:
        return all(self.router.ask(f"/l3fwd/route,{address}")["route"] != "none"
                   for address in SERVER)


class Pair:
    """MORE_FRR is added to each gateway's frr.conf, and PROTOCOLS are the daemons beside zebra."""

    def __init__(self, lab: Lab, more_frr: str = "", protocols: Sequence[str] = ("bgpd",)) -> None:
        self._lab = lab
        self._more_frr = more_frr
        self._protocols = protocols
        self.gateways: list[Gateway] = []
        interval = re.search(r"advert_int (\S+)", (SITE / "keepalived.conf").read_text())
        assert interval
        # Master_Down_Interval of the backup: RFC 5798, section 6.1.
        self.vrrp_timeout = float(interval[1]) * (3 + (256 - BACKUP_PRIORITY) / 256)

    def __enter__(self) -> "Pair":
        with ExitStack() as stack:
            self._start_ethernet(stack)
            for number in range(2):
                self._start_gateway(stack, number)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._stack:
            for gateway in self.gateways if failure else []:
                print(f"--- {gateway.name}\n{gateway.router.output()}{gateway.daemons.log()}")

    def _cable(self, near: str, namespace: Namespace, far: str) -> None:
        self.upstream.ip(f"link add name {near} up type veth peer name {far} netns {namespace.pid}")
        self.upstream.run("ethtool", "-K", near, "tx", "off")

    def _start_ethernet(self, stack: ExitStack) -> None:
        self.upstream = stack.enter_context(Namespace())
        self.server = stack.enter_context(Namespace())
        self.upstream.sysctl("net.ipv4.ip_forward", 1)
        self.upstream.sysctl("net.ipv6.conf.all.forwarding", 1)
        self.upstream.ip("link add switch address 02:00:00:00:0e:fe type bridge mcast_snooping 0")
        self.upstream.configure("switch", *map(with_length, UPSTREAM))
        self._cable("inside", self.server, "eth0")
        self.upstream.configure("inside", *map(with_length, SERVER_ROUTER))
        self.server.configure("eth0")
        attach(Station(self.server.prefix, "eth0"), SERVER, SERVER_ROUTER)
        stack.enter_context(Daemons(self.upstream, UPSTREAM_CONFIG))

    def _start_gateway(self, stack: ExitStack, number: int) -> None:
        namespace = stack.enter_context(Namespace())
        self._cable(f"port{number}", namespace, "wire")
        self.upstream.ip(f"link set port{number} master switch")
        # In a bridge that is down, the veth's frames reach the router and not the kernel.
        namespace.sysctl("net.ipv6.conf.wire.disable_ipv6", 1)
        namespace.ip("link add unused type bridge", "link set wire master unused up")
        gateway = Gateway(self._lab, number, namespace, stack.enter_context(ExitStack()))
        gateway.start_router()
        frr, keepalived = configure(number, self._more_frr)
        gateway.daemons = stack.enter_context(Daemons(namespace, frr, keepalived, self._protocols))
        self.gateways.append(gateway)

    def wait_for_master(self, master: Gateway) -> None:
        """Until it alone has the shared addresses, and it and the upstream router have routes."""
        def settled() -> bool:
            return (all(each.shared_addresses() == 4 * (each is master) for each in self.gateways)
                    and master.reaches_server()
                    and all("bgp" in self.upstream.run("ip", version, "route").stdout
                            for version in ("-4", "-6")))

        wait_for(settled, f"{master.name} to be the master", 120)


class Stream:
    """A TCP connection to an echo server, which carries a numbered message every 20 ms."""

    def __init__(self, namespace: Namespace, address: str, port: int) -> None:
        self._socket = namespace.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        self._socket.connect((address, port))
        self._echoes: list[float] = []
        self._ending = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> "Stream":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending = True
        self._thread.join()
        self._socket.close()

    def _run(self) -> None:
        with self._socket.makefile("rb") as answers:
            while not self._ending:
                message = b"%07d " % len(self._echoes) * 128
                self._socket.sendall(message)
                assert answers.read(len(message)) == message
                self._echoes.append(time.monotonic())
                time.sleep(0.02)

    def mark(self) -> int:
        """Waits for some more echoes, and returns the number of the latest."""
        goal = len(self._echoes) + 25
        wait_for(lambda: len(self._echoes) > goal or not self._thread.is_alive(), "echoes", 90)
        assert self._thread.is_alive(), "the TCP stream has broken"
        return goal

    def longest_gap(self, since: int) -> float:
        times = self._echoes[since:self.mark()]
        return max(later - earlier for earlier, later in zip(times, times[1:]))
