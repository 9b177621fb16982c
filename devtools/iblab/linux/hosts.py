# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What the lab's commands do to a Linux host: its drivers, its namespace and its adapters."""

import os
import re
import subprocess
from pathlib import Path

import channel
from channel import GuestError

MAX_HOSTS = 16
DRIVER = "/sys/bus/pci/drivers/mlx5_core"
# ib_cm, after what needs it.
CM_MODULES = "ib_ipoib rdma_ucm rdma_cm ib_cm"
# Not even root may open this for writing.
FORBIDDEN = "/proc/sys/kernel/osrelease"


def iblab(*words: object) -> str:
    done = subprocess.run([os.environ["IBLAB"], *map(str, words)], text=True, check=False,
                          stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise GuestError(done.stderr.strip().removeprefix("iblab: "))
    return done.stdout


def adapters(host: str) -> list[int]:
    """The indexes of the host's InfiniBand adapters."""
    pattern = rf"^{re.escape(host)}:(\d+) kind=(?:adapter|vf) "
    return [int(index) for index in re.findall(pattern, iblab("status"), re.M)]


def is_running(host: str) -> bool:
    return Path(channel.folder(host), "guest").exists()


def _address(host: str, index: int = 0) -> str:
    return Path(channel.folder(host), f"pci{index}").read_text()


def _shares_guest(host: str) -> bool:
    """Whether it is a further namespace of another host's guest."""
    return Path(channel.folder(host), "guest").is_symlink()


def _move_device(host: str) -> str:
    return f"rdma dev set $(ls {DRIVER}/{_address(host)}/infiniband) netns {host}\n"


def _move_interface(host: str) -> str:
    return f"ip link set $(ls {DRIVER}/{_address(host)}/net) netns {host} name ib0\n"


def _umad_access(host: str, index: int, allowed: bool) -> str:
    return f"""
        for name in $(ls {DRIVER}/{_address(host, index)}/infiniband_mad); do
            node=/dev/infiniband/$name kept=/dev/kept-$name
            if [ {allowed:d} = 1 ]; then
                [ ! -L $node ] || mv $kept $node
            elif [ ! -L $node ]; then
                mv $node $kept; ln -s {FORBIDDEN} $node
            fi
        done
    """


def _apply_umad_access(host: str, index: int) -> None:
    if "umad_access=0" in iblab("set", f"{host}:{index}").split():
        channel.shell(host, _umad_access(host, index, False))


def start(hosts: list[str], *, cpus: int = 2, count_instructions: bool = False) -> None:
    """Boots a guest on the adapters of HOSTS, and loads the drivers. Interfaces stay down."""
    import machine  # only here, so that a command does not wait for its imports

    machine.check()
    owned = [(host, index) for host in hosts for index in adapters(host)]
    for host, index in owned:
        iblab("set", f"{host}:{index}", "ib_cm=1")
    machine.boot(machine.Machine(owned, cpus, count_instructions))
    first, *others = hosts
    # The first host is the guest's own namespace. With more, each sees only its adapter.
    # With this profile mlx5_ib makes its memory keys when needed, and not 6,100 at once.
    channel.shell(first, f"""
        echo /iblab/modprobe >/proc/sys/kernel/modprobe
        ip netns attach {first} 1; ip link set lo up
        modprobe ib_core netns_mode={int(not others)}
        modprobe mlx5_core prof_sel=0; modprobe mlx5_ib
        {"".join(f"ip netns add {host}; ip -n {host} link set lo up; {_move_device(host)}"
                 for host in others)}
        modprobe -a ib_umad {CM_MODULES}
        {"".join(map(_move_interface, others))}
    """, inside=False)
    for host, index in owned:
        _apply_umad_access(host, index)


def bring_up(hosts: list[str]) -> None:
    channel.shell(hosts[0], f"""
        for host in {" ".join(hosts)}; do ip -n $host link set ib0 up; done
        for host in {" ".join(hosts)}; do
            tries=0
            until ip -n $host -brief link show ib0 | grep -q ' UP '; do
                [ $((tries += 1)) -lt 400 ] || {{
                    echo "$host has no carrier: it needs a subnet manager, and the broadcast" \
                        "group of its first partition"
                    exit 1
                }}
                sleep 0.1
            done
        done
    """, inside=False)


def up(words: list[str], *, cpus: int, count_instructions: bool) -> None:
    import machine

    machine.check()
    hosts = [word.removesuffix("=basic") for word in words]
    if len(hosts) > MAX_HOSTS:
        raise GuestError(f"a guest has at most {MAX_HOSTS} hosts: start another for the rest")
    for host in hosts:
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", host) or hosts.count(host) > 1:
            raise GuestError(f"cannot call a host '{host}': give each a name of its own, "
                             "of lower-case letters, digits, _ and -")
        # One that has run Linux before keeps its port.
        if is_running(host) or (adapters(host) and not Path(channel.folder(host), "pci0").exists()):
            raise GuestError(f"{host}: a host of that name is already there")
    for host in hosts:
        iblab(*(["link", host, "up"] if adapters(host) else ["add", host]))
        iblab("set", host, f"enhanced_ipoib={int(host in words)}")
    try:
        start(hosts, cpus=cpus, count_instructions=count_instructions)
        bring_up(hosts)
    except GuestError:
        if is_running(hosts[0]):
            down(hosts[0])
        raise


def down(host: str) -> None:
    with channel.connect(host) as guest:
        guest.sendall(channel.frame(0, channel.STOP))
        guest.recv(1)


def unbind(host: str, index: int = 0) -> None:
    if channel.shell(host, f"ls {DRIVER}/{_address(host, index)}/infiniband_mad 2>&- || :"):
        channel.shell(host, _umad_access(host, index, True))
    channel.shell(host, f"cd {DRIVER}; set {_address(host, index)}; [ ! -e $1 ] || echo $1 >unbind")


def rebind(host: str, index: int = 0) -> None:
    unbind(host, index)
    channel.shell(host, f"echo {_address(host, index)} >{DRIVER}/bind\n"
                  + (_move_device(host) + _move_interface(host) if _shares_guest(host) else ""),
                  inside=False)
    _apply_umad_access(host, index)


def follow(adapter: str, word: str) -> None:
    """Does the kernel's part of a setting or a fault."""
    host, _, number = adapter.partition(":")
    index = int(number or 0)
    name, _, value = word.partition("=")
    if not is_running(host):
        return
    if name == "remove":
        unbind(host, index)
    elif name == "restore":
        rebind(host, index)
    elif name == "umad_access":
        channel.shell(host, _umad_access(host, index, bool(int(value, 0))))
    elif name == "ib_cm":
        channel.shell(host, f"modprobe {'-a' if int(value, 0) else '-r'} {CM_MODULES}")
