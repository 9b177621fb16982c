# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Drives ipoib-test-agent, a DPDK application that does what it is told and otherwise sleeps.

To add a command, put AGENT_COMMAND(name) in a file of app/test-ipoib/agent, and use
agent.call("name", ...) or port.call("name", ...).
"""

import itertools
import json
import os
import socket
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence
from unittest import SkipTest

from . import eal as eal_module
from .lab import guest_prefix
from .paths import BUILD
from .wait import wait_for

AGENT = Path(os.environ.get("IPOIB_AGENT", BUILD / "ipoib-test-agent"))
DEFAULT_ROOM = 2176
TIMEOUT = 30.0

Reply = dict[str, Any]


class AgentDied(Exception):
    """The agent has crashed or hangs."""


class Counts(dict[str, int]):
    """Counters by name. "after - before" gives what happened in between."""

    def __sub__(self, before: Mapping[str, int]) -> "Counts":
        return Counts((name, value - before.get(name, 0)) for name, value in self.items())

    def nonzero(self) -> dict[str, int]:
        return {name: value for name, value in self.items() if value}


@dataclass(frozen=True)
class Pool:
    agent: "Agent"
    name: str
    size: int

    def in_use(self) -> int:
        return self.agent.pools()[self.name]["in_use"]

    def exhaust(self, leave: int = 0) -> int:
        """Has the application hold all but LEAVE free mbufs, until agent.release()."""
        return self.agent.result("pool_exhaust", pool=self.name, leave=leave)


class Job:
    """Something that the agent goes on doing. Its counters always include "packets"."""

    def __init__(self, agent: "Agent", number: int) -> None:
        self.agent = agent
        self.number = number

    def counts(self) -> Counts:
        return self.agent.counts("job_wait", job=self.number)

    def wait(self, packets: int, timeout: float = TIMEOUT) -> Counts:
        counts = self.agent.counts("job_wait", job=self.number, packets=packets,
                                   timeout_ms=int(1000 * timeout))
        if counts["packets"] < packets:
            raise TimeoutError(f"gave up waiting for {packets} packets: {counts}")
        return counts

    def allow(self, packets: int) -> None:
        """Lets a generator send that many more."""
        self.agent.call("job_credit", job=self.number, packets=packets)

    def stop(self) -> Counts:
        return self.agent.counts("job_stop", job=self.number)


def _word(value: object) -> str:
    if isinstance(value, bytes):
        return value.hex()
    return str(int(value) if isinstance(value, int) else value)


class Agent:
    """The agent behind the command PREFIX, such as lab.prefix("h1").

    EAL replaces the default memory and file options; EXTRA is added to them.
    """

    def __init__(self, prefix: Sequence[str] = (), *, extra: Sequence[str] = (),
                 eal: Optional[Sequence[str]] = None, env: Optional[Mapping[str, str]] = None,
                 program: Path = AGENT) -> None:
        self._log = tempfile.TemporaryFile("a+b")
        self._log_start = 0
        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        self._names = itertools.count()
        self._pools: list[Pool] = []
        self.devices: dict[str, int] = {}  # the port number of each that was attached
        self._guest = guest_prefix(prefix)
        if eal is None:
            eal = [*eal_module.options(prefix=prefix), *eal_module.ALONE]
        with theirs:
            self.process = subprocess.Popen([*prefix, str(program), *eal, *extra],
                                            stdin=theirs.fileno(), stdout=self._log,
                                            stderr=self._log, env={**os.environ, **(env or {})})
        self._pid: int = self.call("hello")["pid"]
        self._idle = self.resources()

    @property
    def pid(self) -> int:
        if self._guest:
            raise SkipTest("needs the agent to be a process of this machine")
        return self._pid

    def __enter__(self) -> "Agent":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self.clean_up()
                self.close()
        finally:
            self.kill()

    def call(self, command: str, descriptor: Optional[int] = None, **args: object) -> Reply:
        """Runs a command. Raises OSError for a negative errno. Arguments of None are left out."""
        words = [f"{name}={_word(value)}" for name, value in args.items() if value is not None]
        request = " ".join([command, *words]).encode() + b"\n"
        self._socket.settimeout(120 + int(str(args.get("timeout_ms", 0))) / 1000)
        try:
            if descriptor is not None:
                request = request[socket.send_fds(self._socket, [request], [descriptor]):]
            self._socket.sendall(request)
            reply: Reply = json.loads(self._replies.readline())
        except (OSError, ValueError) as error:
            self.kill()
            raise AgentDied(f"{command}: status {self.process.returncode}\n{self.log()}") from error
        if "unread" in reply or "mistake" in reply:
            raise TypeError(f"{command}: {reply}")
        if reply["ret"] < 0:
            raise OSError(-reply["ret"], f"{command}: {os.strerror(-reply['ret'])}")
        return reply

    def result(self, command: str, **args: Any) -> int:
        return int(self.call(command, **args)["ret"])

    def counts(self, command: str, **args: Any) -> Counts:
        return Counts(item for item in self.call(command, **args).items() if item[0] != "ret")

    def log(self) -> str:
        """What the agent, DPDK and the driver have printed since forget_log()."""
        return os.pread(self._log.fileno(), 1 << 24, self._log_start).decode(errors="replace")

    def forget_log(self) -> None:
        self._log_start = os.fstat(self._log.fileno()).st_size

    def pool(self, count: int = 2047, room: int = DEFAULT_ROOM, *, cache: int = 0,
             private: int = 0, socket: Optional[int] = None, ops: Optional[str] = None,
             anonymous: bool = False) -> Pool:
        """ROOM includes the headroom of 128 bytes. An ANONYMOUS pool lies outside EAL's memory."""
        pool = Pool(self, f"pool{next(self._names)}", count)
        self.call("pool_create", pool=pool.name, count=count, room=room, cache=cache,
                  private=private, socket=socket, ops=ops, anonymous=anonymous)
        self._pools.append(pool)
        return pool

    def pools(self) -> dict[str, dict[str, int]]:
        """Every mempool of the process, the driver's included."""
        return dict(self.call("pools")["pools"])

    def release(self, count: Optional[int] = None) -> int:
        """Frees the mbufs that the application holds, or the last COUNT of them."""
        return self.result("release", count=count)

    def attach(self, driver: str, devargs: str = "") -> str:
        """Hot-plugs a device and returns its name."""
        name = next(name for n in itertools.count() if (name := f"{driver}{n}") not in self.devices)
        self.devices[name] = self.result("attach", name=name, devargs=devargs)
        return name

    def detach(self, name: str) -> None:
        del self.devices[name]
        self.call("detach", name=name)

    def _in_guest(self, script: str) -> list[str]:
        return subprocess.run([*self._guest, "sh", "-c", f"cd /proc/{self._pid} && {script}"],
                              stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              check=False).stdout.splitlines()

    def descriptors(self) -> list[str]:
        if self._guest:
            return [name.removesuffix(" (deleted)") for name in self._in_guest("readlink fd/*")]
        found = []
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            try:
                found.append(os.readlink(link))
            except FileNotFoundError:
                pass
        return found

    def threads(self) -> dict[int, str]:
        if self._guest:
            lines = self._in_guest("cd task && for t in *; do read n <$t/comm && echo $t $n; done")
            return {int(tid): name for tid, _, name in (line.partition(" ") for line in lines)}
        found = {}
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            try:
                found[int(task.name)] = (task / "comm").read_text().strip()
            except (FileNotFoundError, ProcessLookupError):
                pass
        return found

    def resources(self) -> "Counter[str]":
        return Counter([*self.descriptors(), *(f"thread {tid}" for tid in self.threads())])

    def expect_rdmacm(self) -> None:
        """Keeps the verbs contexts that librdmacm never closes from counting as left behind."""
        self.call("rdmacm_open_devices")
        self._idle = self.resources()

    def clean_up(self) -> None:
        """Closes every port. Each mbuf must be back, and no descriptor or thread be left."""
        self.call("jobs_stop")
        # A bond must go before its members.
        for name, port in reversed(list(self.devices.items())):
            if port >= 0:
                self.call("stop", port=port)
                self.call("close", port=port)
            self.detach(name)
        self.release()
        while self._pools:
            pool = self._pools.pop()
            lost, wrong = pool.in_use(), self.result("pool_audit", pool=pool.name)
            assert not lost, f"{lost} mbufs did not come back to {pool.name}"
            assert not wrong, f"{wrong} mbufs of {pool.name} were freed twice or left unclean"
            self.call("pool_free", pool=pool.name)
        try:
            # A thread that has been joined is listed for a moment longer.
            wait_for(lambda: not self.resources() - self._idle, "resources to go", 5)
        except TimeoutError:
            raise AssertionError(f"left behind: {list(self.resources() - self._idle)}; "
                                 f"threads: {self.threads()}") from None

    def close(self) -> None:
        """Lets the agent exit, which it must do cleanly."""
        self._socket.shutdown(socket.SHUT_WR)
        status = self.process.wait(60)
        assert status == 0, f"the agent exited with {status}:\n{self.log()}"

    def kill(self) -> None:
        """Ends it as a crash would."""
        self.process.kill()
        self.process.wait()
        self._replies.close()
        self._socket.close()
