# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""A test bed: a lab, and the agents, ports and namespaces that a test puts on it.

These variables rerun any suite under other conditions:

    IPOIB_DEVARGS=control=rdmacm    device arguments for every port; a test's own win
    IPOIB_LAB=blueflame=0           lab settings for every adapter
    IPOIB_HOSTS=vf                  every host has a virtual function
    IPOIB_HOSTS=shared              or the real kernel, an ib0 and no umad; or both: vf,shared
    IPOIB_HOSTS=linux               h1 has the real kernel, an ib0 and umad
    IPOIB_BUILD=build-asan          another build folder
    IPOIB_AGENT=FILE                another build of the agent, and with it of the driver
"""

import os
import re
from contextlib import ExitStack
from typing import Any, Mapping, Optional, Sequence

from . import eal, packets
from .agent import Agent, Pool
from .kernel import Kernel
from .lab import Lab
from .netns import Namespace
from .port import Port
from .testpmd import Testpmd

# The keywords of Bed.port() that are for Port.setup(); the others are device arguments.
SETUP = {"rx_queues", "tx_queues", "pool", "rx_descriptors", "tx_descriptors", "mtu", "lsc", "rmv",
         "rx_offloads", "tx_offloads", "rss_hf", "rss_key", "rx_interrupts", "max_lro_pkt_size"}


class Site:
    """A running lab with an agent on each host that has needed one. Tests can take turns on it."""

    def __init__(self, hosts: int = 2, **lab_options: Any) -> None:
        kinds = os.environ.get("IPOIB_HOSTS", "").split(",")
        lab_options.setdefault("vfs", "vf" in kinds)
        if packets.PKEY != 0xffff and (given := lab_options.get("partitions")):
            # The functions' own partition stands in for the default one.
            default = next(line for line in given.splitlines() if line.startswith("Default="))
            lab_options["partitions"] += default.replace("Default=0x7fff", "\nTenant=0x0001")
        self.lab = Lab(hosts, **lab_options).__enter__()
        self.agents: dict[str, Agent] = {}
        for host in self.lab.hosts if "shared" in kinds else []:
            Kernel(self.lab, host).bring_up_partitions()
        if "linux" in kinds and self.lab.hosts:
            Kernel(self.lab, "h1", umad=True).bring_up_partitions()
        if settings := os.environ.get("IPOIB_LAB"):
            for host in self.lab.hosts:
                self.lab.iblab("set", host, *settings.split(","))

    def __enter__(self) -> "Site":
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as stack:
            stack.callback(self.lab.close)
            for agent in self.agents.values():
                stack.callback(agent.kill)
                if agent.process.returncode is None:
                    stack.callback(agent.close)


class Bed:
    """One test's use of a site. DEVARGS are the defaults of its ports.

    Closing it checks that every mbuf is back, that no descriptor or thread is left, and that the
    adapters caught no programming mistake (unless expect_diagnoses is set), and that no Linux host
    logged a warning (but for those that match expect_warnings). Unless QUIET it also prints the
    programs' logs, which pytest shows for a test that has failed.
    """

    def __init__(self, site: Site, devargs: Optional[Mapping[str, object]] = None, *,
                 quiet: bool = False) -> None:
        self._quiet = quiet
        self.lab = site.lab
        self.devargs = dict(devargs or {})
        self.expect_diagnoses = False
        self.expect_warnings = "^$"
        self._site = site
        self._diagnoses = len(self.lab.diagnoses())
        self._stack = ExitStack()
        self._used: list[Agent] = []

    def __enter__(self) -> "Bed":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def agent(self, host: str) -> Agent:
        """The host's agent."""
        agent = self._site.agents.get(host)
        if agent is None or agent.process.returncode is not None:
            agent = self._site.agents[host] = Agent(self.lab.prefix(host))
            self._prepare(host, agent)
        if agent not in self._used:
            agent.forget_log()
            self._used.append(agent)
            self._stack.callback(self._check, host, agent)
        return agent

    def new_agent(self, host: str, wrapper: Sequence[str] = (), **options: Any) -> Agent:
        """A process of the test's own, behind the command WRAPPER. OPTIONS are Agent's."""
        agent = Agent([*self.lab.prefix(host), *wrapper], **options)
        self._stack.callback(self._retire, host, agent)
        self._prepare(host, agent)
        return agent

    def plug(self, host: "str | Agent", **devargs: object) -> Port:
        """A port that is only probed."""
        agent = self.agent(host) if isinstance(host, str) else host
        return Port(agent, "net_ipoib", **{**self.devargs, **devargs})

    def port(self, host: "str | Agent", **options: Any) -> Port:
        """A started port whose link is up. OPTIONS are Port.setup()'s, or device arguments."""
        setup = {key: options.pop(key) for key in SETUP & set(options)}
        return self.plug(host, **options).setup(**setup).start()

    def pool(self, host: str, *shape: int, **options: Any) -> Pool:
        return self.agent(host).pool(*shape, **options)

    def namespace(self) -> Namespace:
        return self._stack.enter_context(Namespace())

    def stack(self, port: Port, *addresses: str) -> Namespace:
        """A kernel stack behind an l2=ether port; its interface is ib0."""
        namespace = self.namespace()
        port.bridge(namespace, *addresses)
        return namespace

    def testpmd(self, host: str, *options: str, extra: Sequence[str] = (),
                namespace: Optional[Namespace] = None, lcores: int = 2,
                **devargs: Any) -> Testpmd:
        """Stock testpmd with net_ipoib as port 0, not forwarding yet. EXTRA is for EAL."""
        pmd = Testpmd([*(namespace.prefix if namespace else []), *self.lab.prefix(host)],
                      [eal.vdev(0, **{**self.devargs, **devargs}), *extra], options, lcores=lcores)
        self._stack.callback(lambda: self._show(f"testpmd on {host}", pmd.output))
        return self._stack.enter_context(pmd)

    def testpmd_stack(self, host: str, *addresses: str,
                      **devargs: Any) -> tuple[Testpmd, Namespace]:
        """A kernel stack behind stock testpmd and net_tap, which polls a core and has MTU 1500."""
        namespace = self.namespace()
        mac = f"02:00:00:00:00:{self.lab.hosts.index(host) + 1:02x}"
        pmd = self.testpmd(host, extra=[f"--vdev=net_tap0,iface=ib0,mac={mac}"],
                           namespace=namespace, mac=mac, **devargs)
        pmd.wait_link()
        pmd.command("start")
        namespace.configure("ib0", *addresses)
        return pmd, namespace

    def close(self) -> None:
        self._stack.close()
        caught = self.lab.diagnoses()[self._diagnoses:]
        assert self.expect_diagnoses or not caught, f"the adapter objects: {caught[:10]}"
        warnings = [line for line in self.lab.kernel_warnings()
                    if not re.search(self.expect_warnings, line)]
        assert not warnings, "Linux warns:\n" + "\n".join(warnings[:60])

    def _show(self, title: str, log: str) -> None:
        if log and not self._quiet:
            print(f"--- {title}\n{log[-8000:]}")

    def _check(self, host: str, agent: Agent) -> None:
        try:
            if agent.process.returncode is None:
                agent.clean_up()
        except BaseException:
            agent.kill()
            raise
        finally:
            self._show(f"agent on {host}", agent.log())

    def _prepare(self, host: str, agent: Agent) -> None:
        if self.lab.runs_linux(host) and "ib_cm=1" in self.lab.iblab("set", host):
            agent.expect_rdmacm()

    def _retire(self, host: str, agent: Agent) -> None:
        try:
            self._check(host, agent)
            if agent.process.returncode is None:
                agent.close()
        finally:
            agent.kill()
