# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Two ports with traffic flowing both ways, and the faults that they must survive."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Callable, Optional

from . import packets
from .agent import Job
from .bed import Bed, Site
from .kernel import Kernel
from .lab import Lab
from .port import Port
from .wait import wait_for

PACE = 200  # packets a second, each way
PARTITIONS = "Default=0x7fff, ipoib : ALL=full;\nblue=0x8001, ipoib : ALL=full;"


@dataclass(frozen=True)
class Flavour:
    datapath: str
    mode: str
    control: str

    def __str__(self) -> str:
        return f"{self.datapath}-{self.mode}-{self.control}"


# librdmacm needs ib_cm, which rules connected mode out.
FLAVOURS = [Flavour(datapath, mode, control)
            for mode, control in [("datagram", "umad"), ("connected", "umad"),
                                  ("datagram", "rdmacm")]
            for datapath in ("direct", "verbs")]


class Scene:
    """A lab of its own, with port a on h1 and port b on h2. OPTIONS are Bed.port()'s."""

    def __init__(self, flavour: Flavour, lab: Optional[dict[str, Any]] = None, *,
                 quiet: bool = False, **options: Any) -> None:
        self.flavour = flavour
        self.options = options
        self.jobs: list[Job] = []
        self.sinks: list[Job] = []
        lab_options: dict[str, Any] = {"partitions": PARTITIONS, **(lab or {})}
        with ExitStack() as stack:
            site = stack.enter_context(Site(**lab_options))
            self._site = site
            self.lab: Lab = site.lab
            for host in self.lab.hosts if flavour.control == "rdmacm" else []:
                Kernel(self.lab, host).bring_up_partitions()
            self.bed = stack.enter_context(Bed(site, vars(flavour), quiet=quiet))
            self.a, self.b = self.port("h1"), self.port("h2")
            self._stack = stack.pop_all()

    def __enter__(self) -> "Scene":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._stack:
            if failure is not None:
                for port in (self.a, self.b):
                    print(port.agent.process.returncode or port.xstats().nonzero())
                return
            self.stop_traffic()
            self.bed.close()
            for host, agent in self._site.agents.items():
                if self.lab.runs_linux(host):
                    continue  # Its adapter does not know whose an object is.
                left = [each.kind for each in self.lab.objects(host) if each.pid == agent.pid]
                assert not left, f"{host} has {left} left"

    def port(self, host: str) -> Port:
        return self.bed.port(host, **self.options)

    def start_traffic(self, size: int = 200) -> None:
        self.sinks = [self.b.sink(), self.a.sink()]
        self.jobs = [self.a.generate(self.b, size=size, flows=4, pace=PACE),
                     self.b.generate(self.a, size=size, flows=4, pace=PACE), *self.sinks]

    def stop_traffic(self) -> None:
        """What has arrived must be intact."""
        counts = [job.stop() for job in self.jobs]
        self.jobs = []
        assert not any(each.get("corrupt") for each in counts), counts

    def lost(self) -> int:
        return sum(sink.counts()["skipped"] for sink in self.sinks)

    def wait_flowing(self, count: int = 10) -> None:
        """Waits until COUNT packets that are sent from now on have come each way."""
        for generator, sink in zip(self.jobs, self.sinks):
            def reached() -> int:
                counts = sink.counts()
                return counts["packets"] + counts["skipped"]
            goal = generator.counts()["packets"] + count
            wait_for(lambda: reached() >= goal, "traffic to flow")

    def wait_broadcast(self) -> None:
        for sender, sink in zip((self.a, self.b), self.sinks):
            before = sink.counts()["other"]

            def heard() -> bool:
                sender.send_to("255.255.255.255", packets.udp("10.0.0.1", "255.255.255.255"))
                return sink.counts()["other"] > before
            wait_for(heard, "a broadcast to arrive")

    def wait_recovered(self) -> None:
        self.a.wait_link()
        self.b.wait_link()
        self.wait_flowing()
        self.wait_broadcast()


def flap(scene: Scene) -> None:
    scene.lab.link("h1", False)
    scene.a.wait_link(False)
    scene.lab.link("h1", True)


def fail_over(scene: Scene) -> None:
    scene.lab.sm("standby")
    scene.lab.sm("failover")


def move(scene: Scene, host: str = "h1") -> None:
    used = [scene.lab.lid(each) for each in scene.lab.hosts]
    scene.lab.set_lid(host, max(*used, 20) + 1)


def reorder_pkeys(scene: Scene) -> None:
    """Takes the partition 0x8001 away, and brings it back at another index."""
    default, blue = PARTITIONS.splitlines()
    scene.lab.set_partitions(default)
    if scene.options.get("pkey") == "0x8001":
        scene.a.wait_link(False)
    red = "red=0x8002, ipoib : ALL=full;"
    scene.lab.set_partitions(f"{default}\n{red}")
    scene.lab.set_partitions(f"{default}\n{red}\n{blue}")


def remake_groups(scene: Scene) -> None:
    """The broadcast groups get another Q_Key, MTU and MLID, or their first ones again."""
    other = "first=0x0005, ipoib : ALL=full;\n" + PARTITIONS.replace(
        "ipoib", "ipoib, mtu=5, Q_Key=0x1234")
    changed = scene.a.ipoib().datagram_mtu == 4092
    scene.lab.set_partitions(PARTITIONS if changed else other, restart=True)
    wait_for(lambda: scene.a.ipoib().datagram_mtu == (2044 if changed else 4092), "the new MTU")


# Each returns once the subnet is ready again.
FAULTS: dict[str, Callable[[Scene], None]] = {
    "link-flap": flap,
    "sm-restart": lambda scene: scene.lab.sm("restart"),
    "sm-failover": fail_over,
    "reregister": lambda scene: scene.lab.fault("h1", "reregister"),
    "lid-change": move,
    "pkey-change": reorder_pkeys,
    "new-broadcast-group": remake_groups,
    "qp-error": lambda scene: scene.lab.fault("h1", "qp-error"),
    "send-error": lambda scene: scene.lab.fault("h1", "send-error"),
}
