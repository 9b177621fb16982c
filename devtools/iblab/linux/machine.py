# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Boots a guest on adapters of the lab, and leaves a process that looks after it.

That keeper shares the guest's one serial port among the clients of a socket. It ends with the
guest, and ends the guest with the lab.
"""

import asyncio
import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import AsyncIterator, Callable

import channel
import initramfs
from channel import GuestError

FIRST_SLOT = 8
BOOT_TIMEOUT = 180
# The PCI device takes a guest's address for an offset in one file, which holds below 3 GB.
MEMORY = "2048M"
QEMU = "qemu-system-x86_64"
DEVICE = next(path for place in (".", "../pci")
              if (path := initramfs.PROGRAMS / place / "iblab-pci").exists())
# Without debugfs, interfaces that are all called ib0 do not collide there.
KERNEL_OPTIONS = ("console=ttyS0 loglevel=5 panic=-1 oops=panic mitigations=off cryptomgr.notests "
                  "debugfs=off no_timer_check tsc=reliable init_on_alloc=0 audit=0 nosoftlockup "
                  "rcupdate.rcu_cpu_stall_suppress=1 lsm=capability reboot=t")


@dataclass
class Machine:
    """ADAPTERS are hosts with the index of an adapter, in the order of their PCI slots."""

    adapters: list[tuple[str, int]]
    cpus: int = 2
    count_instructions: bool = False

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(host for host, _ in self.adapters))


def _qemu_options(machine: Machine) -> list[str]:
    khz = "1000000" if machine.count_instructions else subprocess.check_output(
        [DEVICE, "--tsc"], text=True).strip()
    # QEMU counts each round of a "rep" instruction, and with ERMS Linux copies a byte a round.
    processor = (["-cpu", "max,-erms,-fsrm", "-icount", "shift=0"] if machine.count_instructions
                 else ["-cpu", "max", "-smp", str(machine.cpus)])
    # With a thread for each processor, QEMU drops one's access to a device that another is using.
    # QEMU 10 crashes with the proxy device on the machine "pc". On "microvm" nothing sets up the
    # PIC, so the PIT's tick could reach a booting kernel as an exception.
    return ["-accel", "tcg,thread=single,tb-size=256", *processor,
            "-m", MEMORY, "-object", f"memory-backend-memfd,id=ram,size={MEMORY},share=on",
            "-machine", "microvm,pcie=on,rtc=on,pic=off,pit=off,memory-backend=ram",
            "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
            "-kernel", str(initramfs.KERNEL / "vmlinux"), "-initrd", "initramfs",
            "-append", f"{KERNEL_OPTIONS} tsc_early_khz={khz}",
            "-fsdev", "local,id=machine,readonly=on,security_model=none,multidevs=remap,path=/",
            "-device", "virtio-9p-pci-non-transitional,fsdev=machine,mount_tag=machine"]


def _start(machine: Machine, serial: socket.socket) -> list["subprocess.Popen[bytes]"]:
    """Returns QEMU, then the PCI functions."""
    Path("initramfs").write_bytes(initramfs.archive())
    qtest, their_qtest = socket.socketpair()
    argv = [QEMU, *_qemu_options(machine),
            "-chardev", f"socket,id=channel,fd={serial.fileno()}",
            "-device", "virtio-serial-pci-non-transitional,max_ports=2",
            "-device", "virtserialport,chardev=channel,nr=1",
            "-chardev", f"socket,id=qtest,fd={their_qtest.fileno()}",
            "-object", "qtest,id=interrupts,chardev=qtest,log=none"]
    theirs, functions = [serial, their_qtest], []
    for slot, (host, index) in enumerate(machine.adapters, FIRST_SLOT):
        proxy, their_proxy = socket.socketpair()
        ours = [proxy.fileno(), qtest.fileno()]
        with proxy:
            functions.append(subprocess.Popen([*map(str, [DEVICE, index, *ours])], pass_fds=ours,
                                              env={**os.environ, "IBLAB_HOST": host}))
        theirs.append(their_proxy)
        argv += ["-device", f"x-pci-proxy-dev,id=hca{slot},addr={slot:x},fd={their_proxy.fileno()}"]
    with open("console", "wb") as console:
        qemu = subprocess.Popen(argv, stdout=console, stderr=console,
                                pass_fds=[each.fileno() for each in theirs])
    for each in (qtest, *theirs):
        each.close()
    return [qemu, *functions]


async def _frames(reader: asyncio.StreamReader) -> AsyncIterator[tuple[int, int, bytes]]:
    buffer = bytearray()
    with contextlib.suppress(ConnectionError):
        while data := await reader.read(1 << 18):
            buffer += data
            for frame in channel.take_frames(buffer):
                yield frame


async def _keep(serial: socket.socket, listener: socket.socket, functions: list[int],
                ready: Callable[[], None], stop: Callable[[], None]) -> None:
    """Relays frames until the guest ends, giving each client's command a number."""
    from_guest, to_guest = await asyncio.open_unix_connection(sock=serial)
    clients: dict[int, asyncio.StreamWriter] = {}
    numbers = itertools.count(1)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        number = next(numbers)
        clients[number] = writer
        async for _, kind, payload in _frames(reader):
            if kind == channel.STOP:
                stop()
            else:
                to_guest.write(channel.frame(number, kind, payload))
        # A command does not outlive its client.
        del clients[number]
        to_guest.write(channel.frame(number, channel.SIGNAL, bytes([signal.SIGKILL])))
        writer.close()

    # A function ends with the lab.
    loop = asyncio.get_running_loop()
    for pid in functions:
        loop.add_reader(os.pidfd_open(pid), stop)
    loop.add_signal_handler(signal.SIGTERM, stop)
    deadline = loop.call_later(BOOT_TIMEOUT, stop)
    await asyncio.start_unix_server(serve, sock=listener, backlog=socket.SOMAXCONN)
    async for number, kind, payload in _frames(from_guest):
        if kind == channel.READY:
            deadline.cancel()
            ready()
        elif number in clients:
            clients[number].write(channel.frame(0, kind, payload))
    stop()


def _become_keeper(machine: Machine, ready: int) -> None:
    os.setsid()
    os.chdir(channel.folder(machine.hosts[0]))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open("keeper.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), stream)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("guest")
    ours, theirs = socket.socketpair()
    processes = _start(machine, theirs)

    def report_ready() -> None:
        os.write(ready, b"!")

    def stop() -> None:
        # Whoever asked waits for our sockets to close, and may then reuse the names.
        for process in processes:
            process.kill()
            print(f"{process.args!r:.60}: status {process.wait()}", flush=True)
        for host in machine.hosts:
            Path(channel.folder(host), "guest").unlink(missing_ok=True)
        os._exit(0)

    try:
        asyncio.run(_keep(ours, listener, [each.pid for each in processes[1:]], report_ready, stop))
    finally:
        processes[0].kill()


def check() -> None:
    if not shutil.which(QEMU):
        raise GuestError(f"{QEMU} is missing: install QEMU")
    if not any(initramfs.KERNEL.glob("lib/modules/*/modules.dep")):
        raise GuestError(f"{initramfs.KERNEL} has no kernel for the guest: run devtools/setup.sh "
                         "on Debian, and set IBLAB_LINUX to its build/linux")


def boot(machine: Machine) -> None:
    """Returns once the guest takes commands. Its files are in the first host's folder."""
    home = Path(channel.folder(machine.hosts[0]))
    for slot, (host, index) in enumerate(machine.adapters, FIRST_SLOT):
        Path(channel.folder(host), f"pci{index}").write_text(f"0000:00:{slot:02x}.0")
    for host in machine.hosts[1:]:
        for name in "guest", "console":
            Path(channel.folder(host), name).unlink(missing_ok=True)
            Path(channel.folder(host), name).symlink_to(home / name)
    awaited, ready = os.pipe()
    if os.fork() == 0:
        _become_keeper(machine, ready)
    os.close(ready)
    if not os.read(awaited, 1):
        logs = [path.read_text(errors="replace")[-3000:]
                for path in (home / "console", home / "keeper.log") if path.exists()]
        raise GuestError("the guest did not boot:\n" + "".join(logs))
