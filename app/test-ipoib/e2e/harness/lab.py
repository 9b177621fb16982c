# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""A simulated InfiniBand subnet of a test's own. "iblab help" lists settings and counters.

    with Lab(hosts=2, capture=True) as lab:
        lab.run("h1", "ibstat")
        subprocess.Popen([*lab.prefix("h2"), "dpdk-testpmd", ...])

An adapter is named "h1" (the host's mlx5_0) or "h1:1" (its mlx5_1).
"""

import ipaddress
import os
import re
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Iterator, Optional, Sequence, Union
from unittest import SkipTest

from .paths import BUILD

IBLAB = BUILD / "iblab"
IPOIB_QKEY = 0xb1b
GSI_QKEY = 0x80010000
MULTICAST_QPN = 0xffffff
FORGED_LIDS = range(0x100, 0xc000)
# The signature and the end of the MGIDs of 224.0.0.22, ff02::2 and ff02::16.
_ROUTERS = {(0x40, 0x16), (0x60, 0x2), (0x60, 0x16)}
# Settings and counters of the kernel that the preloaded library stands in for.
_PRELOAD_ONLY = {"comp_vectors", "shared_registers", "mlx5dv", "blueflame", "fail_umad",
                 "umad_calls", "live.umad", "live.channel", "mad_timeouts", "mad_requests_peak",
                 "mads_unclaimed", "stale_accesses", "events_lost", "out_of_buffer_reads"}

# mlx5_core says this whenever it takes an adapter. What comes before is about the emulated machine.
_FIRST_PROBE = "Failed to get valid vendor specific ID"
# What Linux says of any change to connected mode, of a processor that others keep from running, and
# of that machine where the adapter is a virtual function, whose probe is silent.
_HARMLESS = re.compile("amd_pstate: the _CPC object is not present|"
                       f"{_FIRST_PROBE}|will cause multicast packet drops|interrupt took|hogged CPU"
                       "|replenish lagged|pinctrl core: .* debugfs|zswap: debugfs"
                       "|No config space access function")
# How Linux reports the faults that a test asks for.
_PROVOKED = {"fatal": ["mlx5"], "cq-overrun": ["CQ error", "mlx5_ib_cq_event"]}


def guest_prefix(prefix: Sequence[str]) -> list[str]:
    """The part of PREFIX that leads to a Linux host, or [] if its commands run on this machine."""
    if str(IBLAB) not in prefix:
        return []
    at = prefix.index(str(IBLAB))
    folder = Path(prefix[at - 1].partition("=")[2], "hosts", prefix[at + 2])
    if not (folder / "guest").exists():
        return []
    if prefix[0] == "nsenter":
        raise SkipTest("a namespace of this machine cannot hold a Linux host's program")
    return list(prefix[at - 2:at + 3])


class LabError(Exception):
    """iblab refused a command."""


@dataclass(frozen=True)
class PortStatus:
    """An adapter's port, as the subnet manager has set it up."""

    state: str  # down, init, armed or active
    lid: int
    sm_lid: int
    gid: bytes
    pkeys: tuple[int, ...]  # the table, without trailing empty slots


@dataclass(frozen=True)
class VerbsObject:
    """A live context, pd, mr, channel, cq, srq, ud_qp or rc_qp, or a multicast attachment."""

    kind: str
    pid: int
    number: int  # the QPN of a QP or an attachment, a region's key, a CQ's vector
    address: int = 0
    length: int = 0
    access: int = 0  # IBV_ACCESS_* of a region
    mgid: bytes = b""
    packets: int = 0  # that have come through an attachment


@dataclass(frozen=True)
class Packet:
    """A UD packet; a MAD is one to QP 1. It has a GRH if it has a dgid."""

    dlid: int
    dqpn: int
    payload: bytes
    slid: int = FORGED_LIDS[0]
    sqpn: int = 0x48
    qkey: int = IPOIB_QKEY
    pkey: int = 0xffff
    sgid: bytes = bytes(16)
    dgid: Optional[bytes] = None
    sl: int = 0


def forged_gid(lid: int, tag: int = 0) -> bytes:
    """A GID for which the SA answers with LID. TAG tells apart several behind one LID."""
    return struct.pack(">QIHH", 0xfe80 << 48, 0xf0f0f0f0, tag, lid)


class Forger:
    """Sends packets from any address, and receives what is sent to LIDs that no port has."""

    _HEADER = struct.Struct(">4B4H5I8s16s16s")  # struct iblab_frame
    _UD, _FORGE, _SYNC = 1, 8, 9

    def __init__(self, path: Path, multicast: bool) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(path))
        self._input = bytearray()
        self._received: list[Packet] = []
        self._socket.sendall(self._control(self._FORGE, multicast))
        self.send()

    def __enter__(self) -> "Forger":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def send(self, *packets: Packet) -> None:
        """Returns once the switch has forwarded them."""
        self.send_all(packets)

    def send_all(self, packets: Iterable[Packet]) -> None:
        self._socket.settimeout(120)
        self._socket.sendall(b"".join(map(self._encode, packets)) + self._control(self._SYNC))
        while self._read() != self._SYNC:
            pass

    @contextmanager
    def flood(self, packets: Iterable[Packet]) -> Iterator[None]:
        """Sends them over and over, as fast as the switch takes them, and then hangs up."""
        def send(data: bytes) -> None:
            with suppress(BrokenPipeError):
                while True:
                    self._socket.sendall(data)
        self._socket.settimeout(None)
        thread = threading.Thread(target=send, args=[b"".join(map(self._encode, packets))])
        thread.start()
        try:
            yield
        finally:
            self._socket.shutdown(socket.SHUT_RDWR)
            thread.join()
            self.close()

    def receive(self, timeout: float = 30) -> Packet:
        """The next UD packet; raises TimeoutError."""
        self._socket.settimeout(timeout)
        while not self._received:
            self._read()
        return self._received.pop(0)

    def drain(self) -> list[Packet]:
        """Every UD packet that the switch has forwarded so far."""
        self.send()
        packets, self._received = self._received, []
        return packets

    def _control(self, kind: int, code: int = 0) -> bytes:
        size = self._HEADER.size
        return struct.pack(">I4B", size, kind, 0, 0, code) + bytes(size - 4)

    def _encode(self, p: Packet) -> bytes:
        header = self._HEADER.pack(self._UD, p.dgid is not None, p.sl, 0, p.dlid, p.slid, p.pkey,
                                   0, p.dqpn, p.sqpn, p.qkey, 0, 0, b"\x60", p.sgid, p.dgid or b"")
        return struct.pack(">I", len(header) + len(p.payload)) + header + p.payload

    def _read(self) -> int:
        while len(self._input) < (end := 4 + int.from_bytes(self._input[:4], "big")):
            data = self._socket.recv(1 << 16)
            if not data:
                raise LabError("the lab closed the forger's socket")
            self._input += data
        (kind, flags, sl, _, dlid, slid, pkey, _, dqpn, sqpn, qkey, _, _, _, sgid,
         dgid) = self._HEADER.unpack_from(self._input, 4)
        if kind == self._UD:
            self._received.append(Packet(dlid, dqpn, bytes(self._input[4 + self._HEADER.size:end]),
                                         slid, sqpn, qkey, pkey, sgid,
                                         dgid if flags & 1 else None, sl))
        del self._input[:end]
        return int(kind)


class Lab:
    """Hosts h1..hN on one switch, with OpenSM on a host of its own.

    partitions is the text of an OpenSM partitions file. capture is a file, or True for one that
    goes with the lab; capture_ipoib likewise, for whole IPoIB messages (link type 242). With vfs
    the hosts have virtual functions, two to a physical port.
    """

    def __init__(self, hosts: int = 2, *, adapters: int = 1, partitions: Optional[str] = None,
                 capture: Union[bool, Path] = False, capture_ipoib: Union[bool, Path] = False,
                 sm: bool = True, vfs: bool = False, multicast_lids: Optional[int] = None) -> None:
        self.hosts = [f"h{n + 1}" for n in range(hosts)]
        self.vfs = vfs
        self.dir = Path(tempfile.mkdtemp(prefix="iblab-"))
        self.env = {**os.environ, "IBLAB_DIR": str(self.dir)}
        self.capture = capture if isinstance(capture, Path) else self.dir / "fabric.pcap"
        self.capture_ipoib = (capture_ipoib if isinstance(capture_ipoib, Path)
                              else self.dir / "ipoib.pcap")
        self._up = False
        self._provoked: list[str] = []
        self._console_read: dict[Path, int] = {}
        self._options: list[object] = ["--hosts", hosts, "--adapters", adapters,
                                       "--owner", os.getpid()]
        if partitions is not None:
            self._options += ["--partitions", self._partitions_file(partitions)]
        if capture:
            self._options += ["--capture", self.capture]
        if capture_ipoib:
            self._options += ["--capture-ipoib", self.capture_ipoib]
        if multicast_lids is not None:
            self._options += ["--multicast-lids", multicast_lids]
        self._options += ["--no-sm"] * (not sm) + ["--vfs"] * vfs

    def __enter__(self) -> "Lab":
        try:
            self.iblab("up", *self._options)
        except BaseException:
            self.close()
            raise
        self._up = True
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            if self._up:
                self._up = False
                self.iblab("down")
        finally:
            shutil.rmtree(self.dir, ignore_errors=True)

    def iblab(self, *words: object) -> str:
        """Runs any iblab command. The captures are complete up to the moment it returns."""
        done = subprocess.run([str(IBLAB), *map(str, words)], env=self.env, text=True,
                              stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            raise LabError(done.stderr.strip())
        return done.stdout

    def prefix(self, host: str) -> list[str]:
        """What to put before a command to run it on HOST. The process becomes the command."""
        return ["env", f"IBLAB_DIR={self.dir}", str(IBLAB), "exec", host]

    def run(self, host: str, *command: object, check: bool = True,
            timeout: float = 60) -> "subprocess.CompletedProcess[str]":
        """Runs a command on HOST to its end; stdout includes stderr."""
        done = subprocess.run([*self.prefix(host), *map(str, command)], text=True, timeout=timeout,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, check=False)
        assert not (check and done.returncode), f"{command} gave {done.returncode}:\n{done.stdout}"
        return done

    # Changing the subnet. Each call returns once it works again, if it has a subnet manager.

    def add(self, host: str, kind: str = "adapter", *, parent: Optional[str] = None) -> None:
        """Gives HOST, new or not, one more "adapter", "ethernet" or "vf" (of PARENT), or "none"."""
        if self.runs_linux(host):
            raise SkipTest("a running Linux host takes no more adapters")
        self.iblab("add", host, kind, *([parent] if parent else []))

    def link(self, adapter: str, up: bool) -> None:
        self.iblab("link", adapter, "up" if up else "down")

    def sm(self, action: str) -> None:
        """stop, start, restart, sweep, standby (starts one) or failover (to the standby)."""
        self.iblab("sm", action)

    def set_lid(self, adapter: str, lid: int, *, silent: bool = False) -> None:
        """Restarts the subnet manager. If silent, the other ports get no event."""
        self.iblab("lid", adapter, lid, *["silent"] * silent)

    def set_partitions(self, text: str, *, restart: bool = False) -> None:
        """Changes the P_Key tables. A restart also makes the broadcast groups anew."""
        self.iblab("partitions", self._partitions_file(text), *["restart"] * restart)

    def wait(self) -> None:
        """Waits until every plugged port is active and the SA answers."""
        self.iblab("wait")

    def set(self, target: str, **settings: int) -> None:
        """Changes settings of an adapter, or of "subnet": lab.set("h1", comp_vectors=2)."""
        if _PRELOAD_ONLY & set(settings) and self.runs_linux(target.partition(":")[0]):
            raise SkipTest(f"a running Linux host does not take {_PRELOAD_ONLY & set(settings)}")
        self.iblab("set", target, *(f"{name}={int(value)}" for name, value in settings.items()))

    def fault(self, adapter: str, fault: str, qpn: Optional[int] = None) -> None:
        """reregister, qp-error, send-error, cq-overrun (all QPs or one), fatal, remove, restore."""
        self._provoked += _PROVOKED.get(fault, [])
        self.iblab("fault", adapter, fault, *([] if qpn is None else [qpn]))

    def forger(self, *, multicast: bool = False) -> Forger:
        """With multicast it also receives a copy of every multicast packet."""
        return Forger(self.dir / "wire", multicast)

    # Looking at it.

    def port(self, adapter: str) -> PortStatus:
        fields = self._fields(self.iblab("status", adapter).split())
        return PortStatus(fields["state"], int(fields["lid"]), int(fields["sm_lid"]),
                          ipaddress.IPv6Address(fields["gid"]).packed,
                          tuple(int(key, 16) for key in fields["pkeys"].split(",") if key))

    def lid(self, adapter: str) -> int:
        return self.port(adapter).lid

    def gid(self, adapter: str) -> bytes:
        return self.port(adapter).gid

    def counters(self, target: str) -> "Counters":
        """Of an adapter, or of "subnet"."""
        lines = self.iblab("counters", target).splitlines()
        missing = _PRELOAD_ONLY if self.runs_linux(target.partition(":")[0]) else set()
        return Counters((name, int(value)) for name, value in map(str.split, lines)
                        if name not in missing)

    def objects(self, adapter: str, kind: Optional[str] = None, *,
                kernel: bool = False) -> list[VerbsObject]:
        """Those of programs, or the QPs and attachments of a Linux host's KERNEL."""
        found = []
        for line in self.iblab("objects", adapter, *["kernel"] * kernel).splitlines():
            name, *words = line.split()
            fields = self._fields(words)
            mgid = ipaddress.IPv6Address(fields.pop("mgid")).packed if "mgid" in fields else b""
            found.append(VerbsObject(name, mgid=mgid, **{k: int(v, 0) for k, v in fields.items()}))
        return [each for each in found if kind in (None, each.kind)]

    def groups(self, adapter: Optional[str] = None) -> dict[bytes, int]:
        """Asks the SA for the MLID of each group, or of each one that ADAPTER has joined.

        A Linux host joins the routers' groups whenever it sends them a report; those are left out.
        """
        member = ["--gid", ipaddress.IPv6Address(self.gid(adapter))] if adapter else []
        dump = self.run("sm", shutil.which("saquery") or "/usr/sbin/saquery", "--smkey", 1,
                        "MCMR", *member).stdout
        values = [line.strip().split(".", 1) for line in dump.splitlines() if ".." in line]
        mgids = [ipaddress.IPv6Address(v.lstrip(".")).packed for k, v in values if k == "MGID"]
        mlids = [int(v.lstrip("."), 16) for k, v in values if k == "mlid"]
        linux = adapter is not None and self.runs_linux(adapter.partition(":")[0])
        return {mgid: mlid for mgid, mlid in zip(mgids, mlids)
                if not (linux and (mgid[2], int.from_bytes(mgid[6:], "big")) in _ROUTERS)}

    def diagnoses(self) -> list[str]:
        """The programming mistakes that the adapters have caught so far."""
        return (self.dir / "diagnoses").read_text().splitlines()

    def runs_linux(self, host: str) -> bool:
        return bool(guest_prefix(self.prefix(host)))

    def kernel_warnings(self) -> list[str]:
        """What the Linux hosts have logged since the last call, from warnings up."""
        lines = []
        for console in {path.resolve() for path in self.dir.glob("hosts/*/console")}:
            text = console.read_bytes().rpartition(b"\n")[0]
            start = self._console_read.get(console) or max(text.find(_FIRST_PROBE.encode()), 0)
            lines += text[start:].decode(errors="replace").splitlines()
            self._console_read[console] = len(text)
        return [line for line in lines if line and not _HARMLESS.search(line)
                and not any(text in line for text in self._provoked)]

    def flush_capture(self) -> Path:
        self.iblab("status")
        return self.capture

    def _partitions_file(self, text: str) -> Path:
        path = self.dir / "wanted-partitions.conf"
        path.write_text(text + "\n")
        return path

    @staticmethod
    def _fields(words: Sequence[str]) -> dict[str, str]:
        return dict(word.split("=", 1) for word in words if "=" in word)


class Counters(dict[str, int]):
    """Counters by name. "after - before" gives what happened in between."""

    def __missing__(self, name: str) -> int:
        # These families list only the members that have counted something.
        if name.startswith(("mad_tx.", "mad_rx.", "events.vector")):
            return 0
        if name in _PRELOAD_ONLY:
            raise SkipTest(f"a Linux host does not count {name}")
        raise KeyError(name)

    def __sub__(self, before: "Counters") -> "Counters":
        return Counters((name, value - before[name]) for name, value in self.items())
