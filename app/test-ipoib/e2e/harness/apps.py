# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Other people's programs, unmodified: DPDK's examples and tools, Open vSwitch and DHCP."""

import json
import re
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, ContextManager, Iterator, Optional, Sequence

from . import eal
from .bed import Bed
from .checkout import build_option, run
from .linux import Background, Station
from .netns import Namespace
from .paths import DEPS, ROOT
from .terminal import Terminal
from .testpmd import plugin, with_plugin
from .wait import wait_for

UNPACKED = DEPS / "apps"
DNSMASQ = DEPS / "linux-tools/usr/sbin/dnsmasq"
# Busy polling must not starve the programs that feed it, nor outlive the test.
POLLER = ["setpriv", "--pdeathsig", "KILL", "nice", "-n5"]


@contextmanager
def running(command: Sequence[object], ready: str) -> Iterator[Background]:
    """A program that has printed READY. Its output is shown if the test fails."""
    program = Background([str(word) for word in command])
    try:
        program.expect(ready)
        yield program
    finally:
        program.stop()
        print(f"--- {program.process.args!r}\n{program.output[-8000:]}")


def built(name: str) -> str:
    """The path of DPDK's example in the folder NAME, which is built when first asked for."""
    run(ROOT / "devtools/dpdk-example.sh", name,
        env={"DPDK_SRC": build_option("dpdk_src"), "IPOIB_DEPS": DEPS})
    return str(DEPS / f"examples/dpdk-{name}")


class Example(Terminal):
    """One of DPDK's examples behind the command PREFIX. A "with" block shows its output."""

    def __init__(self, prefix: Sequence[str], name: str, words: Sequence[str]) -> None:
        # A shell's background job inherits an ignored SIGINT.
        super().__init__([*prefix, *POLLER, "env", "--default-signal=INT",
                          *with_plugin(built(name)), *words])

    def __enter__(self) -> "Example":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        print(f"--- {self.process.args!r}\n{self.output[-8000:]}")

    def expect(self, pattern: str, start: int = 0) -> "re.Match[str]":
        """Waits until its output from START on has a match."""
        def printed() -> "Optional[re.Match[str]]":
            alive = self._reader.is_alive()
            match = re.search(pattern, self.output[start:])
            assert match or alive, f"it has ended without printing '{pattern}'"
            return match
        return wait_for(printed, f"'{pattern}'", 120)

    def command(self, line: str, answer: str) -> "re.Match[str]":
        start = len(self.output)
        self.type(line + "\n")
        return self.expect(answer, start)


@contextmanager
def example(bed: Bed, host: str, name: str, ports: Sequence[str], options: Sequence[str],
            ready: str, lcores: int = 1, *, memory: int = 512, status: int = 0,
            prefix: Sequence[str] = ()) -> Iterator[Example]:
    """An example that has printed READY. Unless it has been told to quit, it gets SIGINT at the
    end, or the signal that a negative STATUS names. It must exit with STATUS."""
    with Example([*prefix, *bed.lab.prefix(host)], name,
                 [*eal.options(lcores, memory), *eal.ALONE, *ports, "--", *options]) as program:
        program.expect(ready)
        yield program
        program.process.send_signal(-status if status < 0 else signal.SIGINT)
        assert program.process.wait(60) == status


def dnsmasq(namespace: Namespace, *options: str) -> ContextManager[Background]:
    """A DHCP server or relay in the namespace, for a "with" block."""
    return running([*namespace.prefix, DNSMASQ, "--no-daemon", "--conf-file=", "--port=0",
                    "--no-ping", "--leasefile-ro", *options], "started")


def udhcpc(namespace: Namespace, interface: str, *options: str) -> str:
    """Gets a lease with BusyBox's Ethernet-only client, and returns its address."""
    output = namespace.run(UNPACKED / "bin/busybox", "udhcpc", "-fqn", "-t30", "-T1", "-s/bin/true",
                           "-i", interface, *options).stdout
    return output.partition("lease of ")[2].split()[0]


def cable(one: Namespace, one_name: str, other: Namespace, other_name: str) -> None:
    """An Ethernet link, on which frames have their checksums as on a real one."""
    one.ip(f"link add {one_name} type veth peer name {other_name} netns {other.pid}")
    for namespace, name in ((one, one_name), (other, other_name)):
        namespace.run("ethtool", "-K", name, "tx", "off")


def telemetry(runtime: Path, *commands: str) -> list[Any]:
    """What dpdk-telemetry.py answers for the application whose $RUNTIME_DIRECTORY is RUNTIME."""
    script = Path(build_option("dpdk_src"), "usertools/dpdk-telemetry.py")
    done = subprocess.run(["env", f"RUNTIME_DIRECTORY={runtime}", str(script)], text=True,
                          input="\n".join(commands) + "\n", capture_output=True, timeout=60,
                          check=True)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(answers) == len(commands), done.stdout
    return [answer[command.split(",")[0]] for answer, command in zip(answers, commands)]


class OpenVswitch:
    """A learning bridge on HOST, in a namespace of its own, with net_ipoib as its port ib0."""

    def __init__(self, bed: Bed, host: str) -> None:
        self._bed = bed
        self._host = host
        self._stack = ExitStack()
        self._folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="ovs-")))
        self._namespace = bed.namespace()
        self._env = ["env", *(f"{name}={self._folder}" for name in (
            "OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR", "RUNTIME_DIRECTORY"))]
        self._cables = 0

    def __enter__(self) -> "OpenVswitch":
        try:
            self._start()
        except BaseException:
            self._stack.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _daemon(self, prefix: Sequence[str], program: str, socket: str, *options: object) -> None:
        log = self._folder / f"{Path(program).name}.log"
        self._stack.callback(lambda: print(f"--- {log.name}\n{log.read_text()[-8000:]}"))
        self._stack.enter_context(Background([
            *self._namespace.prefix, *prefix, *POLLER, *self._env, str(UNPACKED / program),
            "-vconsole:off", "-vsyslog:off", f"--log-file={log}", *map(str, options)]))
        wait_for((self._folder / socket).exists, f"{program} to start")

    def _start(self) -> None:
        self._tool("ovsdb-tool", "create", self._folder / "conf.db",
                   UNPACKED / "usr/share/openvswitch/vswitch.ovsschema")
        self._daemon([], "usr/sbin/ovsdb-server", "db.sock",
                     f"--remote=punix:{self._folder}/db.sock")
        # Without --legacy-mem it adds --in-memory, which EAL refuses beside --no-huge.
        extra = f"-d {plugin()} --no-pci --no-huge -m 512 --legacy-mem --no-telemetry"
        self.vsctl("--no-wait", "init", "--", "set", "Open_vSwitch", ".",
                   "other_config:dpdk-init=true", "other_config:per-port-memory=true",
                   "other_config:pmd-maxsleep=500", f'other_config:dpdk-extra="{extra}"')
        prefix = [*self._bed.lab.prefix(self._host), "env", f"LD_LIBRARY_PATH={plugin().parent}"]
        self._daemon(prefix, "usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk", "switch.ctl",
                     f"--unixctl={self._folder}/switch.ctl")
        self.vsctl("add-br", "br0", "--", "set", "Bridge", "br0", "datapath_type=netdev", "--",
                   "add-port", "br0", "ib0", "--", "set", "Interface", "ib0", "type=dpdk",
                   "mtu_request=2044",
                   f'options:dpdk-devargs="{eal.vdev().removeprefix("--vdev=")}"')
        assert self.vsctl("get", "Interface", "ib0", "error") == "[]\n"
        self.vsctl("wait-until", "Interface", "ib0", "link_state=up")

    def _tool(self, name: str, *words: object) -> str:
        return self._namespace.run(*self._env, UNPACKED / "usr/bin" / name, *words).stdout

    def vsctl(self, *words: object) -> str:
        return self._tool("ovs-vsctl", "--timeout=60", *words)

    def sent(self) -> int:
        """How many frames the bridge has given to ib0."""
        report = self._tool("ovs-ofctl", "dump-ports", "br0", "ib0")
        return int(report.partition("tx pkts=")[2].split(",")[0])

    def plug(self, *addresses: str, namespace: Optional[Namespace] = None) -> Station:
        """Cables a host to the bridge; its interface is eth0."""
        namespace = namespace or self._bed.namespace()
        self._cables += 1
        name = f"veth{self._cables}"
        cable(self._namespace, name, namespace, "eth0")
        self._namespace.sysctl(f"net.ipv6.conf.{name}.disable_ipv6", 1)
        self._namespace.configure(name, mtu=2044)
        self.vsctl("add-port", "br0", name)
        namespace.configure("eth0", *addresses, mtu=2044)
        return Station(namespace.prefix, "eth0")
