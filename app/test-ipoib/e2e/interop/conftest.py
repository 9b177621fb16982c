# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""One lab and one Linux guest for the whole suite, and the two ends of a conversation.

After every test Linux must have counted no error and logged no warning.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Optional

import pytest

from harness import packets
from harness.agent import Job
from harness.bed import Site
from harness.linux import LinuxGuest, Station
from harness.port import Port

PARTITIONS = """
Default=0x7fff, ipoib: ALL=full;
Large=0x0001, ipoib, mtu=5: ALL=full;
Hub=0x0002, ipoib: ALL=limited{full};
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The default run has half of each matrix: every test still meets both datapaths, and has
    each side go first."""
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if item.path.parent == Path(__file__).parent and {"datapath", "in_turn"} <= set(params):
            flips = [params["datapath"] == "verbs", params["in_turn"] == "dpdk-first",
                     bool(params.get("pkey"))]
            if sum(flips) % 2:
                item.add_marker(pytest.mark.full)


@dataclass
class End:
    """A stack with an address of each IP version: Linux's, or the one behind PORT."""

    station: Station
    number: int
    net: int = 0
    port: Optional[Port] = None
    bridge: Optional[Job] = None

    def __post_init__(self):
        self.v4 = f"10.0.{self.net}.{self.number}"
        self.v6 = f"2001:db8:{self.net + 1}::{self.number}"
        self.addresses = (self.v4, self.v6)

    def configure(self):
        self.station.add_addresses(f"{self.v4}/24", f"{self.v6}/64")
        return self


class Peers:
    """The Linux interfaces that a test uses. Each is checked once the test is over."""

    def __init__(self, guest, ends, errors):
        self.guest = guest
        self._ends = ends
        self._errors = errors
        self._used = []

    def __call__(self, number=1, pkey=0):
        """An interface of host lNUMBER that knows no neighbour."""
        if (number, pkey) not in self._ends:
            host = self.guest.hosts[number - 1]
            end = End(host.add_child(pkey) if pkey else host, number, pkey)
            self._ends[number, pkey] = end.configure()
            # Until it had an address, the subnet's broadcasts were errors to it.
            self.excuse(end.station)
        end = self._ends[number, pkey]
        end.station.flush_neighbours()
        self._used.append(end.station)
        return end

    def excuse(self, station):
        """Returns the errors since the last look, which then do not fail the test."""
        new = {}
        for name, value in station.errors().items():
            # All but the interface's own counters are the host's.
            key = station.name, station.interface * name.startswith(("rx_", "tx_")), name
            if value != self._errors.get(key):
                new[name] = value - self._errors.get(key, 0)
            self._errors[key] = value
        if station.name == "l2":
            # The adapter of a limited member refuses its own multicast, at any time.
            new.pop("adapter.rx_bad_pkey", None)
        return new

    def check(self):
        errors = {f"{station.name} {station.interface}": new for station in self._used
                  if (new := self.excuse(station))}
        assert (errors, self.guest.complaints()) == ({}, [])


@pytest.fixture(scope="session")
def interop_site():
    """Of partition 2, only l1 and h2 are full members. The ib0 of l3 is basic."""
    with Site(hosts=2, partitions=PARTITIONS.format(full="")) as site:
        with LinuxGuest(site.lab, 3, basic=["l3"]) as guest:
            guids = [site.lab.gid(host)[8:].hex() for host in ("l1", "h2")]
            site.lab.set_partitions(PARTITIONS.format(full="".join(f", 0x{g}=full" for g in guids)))
            errors = {}
            for host in guest.hosts:
                # Router advertisements are for l2, and must leave no address on the others.
                # Duplicate address detection can race with Linux's own join, and count a drop.
                settings = {"accept_ra": int(host.name == "l2"), "accept_dad": 0}
                host.sysctl({f"ipv6/conf/{where}/{name}": value for name, value in settings.items()
                             for where in ("ib0", "default")})
                host.link_local()
                Peers(guest, {}, errors).excuse(host)
            with guest.hosts[0].serve(), guest.hosts[2].serve():
                yield site, guest, {}, errors


@pytest.fixture
def linux(interop_site):
    """linux() is ib0 of l1; linux(2, pkey=1) is a child of l2's. l1 and l3 serve traffic."""
    peers = Peers(*interop_site[1:])
    yield peers
    peers.check()


@pytest.fixture
def site(interop_site, linux):
    return interop_site[0]


@pytest.fixture
def dpdk(bed, datapath):
    """dpdk() is a kernel stack behind a new port of h1, serving traffic."""
    servers = []

    def make(host="h1", pkey=0, **options):
        port = bed.port(host, **({"pkey": hex(pkey)} if pkey else {}), **options)
        namespace = bed.namespace()
        end = End(Station(namespace.prefix, "ib0"), 100 + int(host[1:]), pkey, port,
                  port.bridge(namespace))
        end.configure()
        servers.append(end.station.serve())
        port.wait_joined(packets.solicited_node(end.v6))
        return end

    yield make
    for server in servers:
        server.stop()


@pytest.fixture(params=["linux-first", "dpdk-first"])
def in_turn(request):
    """Puts the Linux end and the DPDK end in the order (initiator, responder)."""
    return lambda *ends: ends if request.param == "linux-first" else ends[::-1]
