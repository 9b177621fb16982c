# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The guest's first file system: init, the modules that it needs, and the guest's own files."""

import os
import stat
from pathlib import Path
from typing import Iterator

SOURCE = Path(__file__).resolve().parent
PROGRAMS = Path(os.environ["IBLAB_PROGRAMS"]).resolve()
# What devtools/setup.d/linux.sh has unpacked.
LINUX = Path(os.environ["IBLAB_LINUX"]).resolve()
KERNEL = (LINUX / "-".join(["kernel", *os.environ.get("IBLAB_KERNEL", "").split()])).resolve()

MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay"]

# These hide the machine's own.
LINKS = {
    "tools": LINUX / "tools", "iblab/iblab-traffic": PROGRAMS / "iblab-traffic",
    "iblab/dnsmasq": "/tools/usr/sbin/dnsmasq", "iblab/socat": "/tools/usr/bin/socat",
    "iblab/traceroute": "/tools/usr/bin/traceroute.db", "iblab/kernel": KERNEL,
}
TEXTS = {
    "etc/passwd": "root:x:0:0::/:/bin/sh\nsystemd-network:x:998:998::/:/bin/false\n"
                  "nobody:x:65534:65534::/:/bin/false\n",
    "etc/group": "root:x:0:\nsystemd-network:x:998:\nnogroup:x:65534:\n",
    "etc/hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    # systemd-networkd asks for it, and it would miss its firmware.
    "iblab/modprobe.conf": "blacklist cfg80211\n",
    "etc/machine-id": "1b1ab0001b1ab0001b1ab0001b1ab000\n",
}
FOLDERS = [".", "machine", "modules", "root", "own", "own/etc", "own/iblab"]


def _modules() -> list[Path]:
    """In the order of loading. One that is built in has no line."""
    listing, = KERNEL.glob("lib/modules/*/modules.dep")
    lines = (line.replace(":", "").split() for line in listing.read_text().splitlines())
    needed = [name for line in lines if Path(line[0]).stem in MODULES for name in reversed(line)]
    return [listing.parent / name for name in dict.fromkeys(needed)]


def _entries() -> Iterator[tuple[str, int, bytes]]:
    for name in FOLDERS:
        yield name, stat.S_IFDIR | 0o755, b""
    for name, target in LINKS.items():
        yield f"own/{name}", stat.S_IFLNK | 0o777, os.fsencode(str(target))
    for name, text in TEXTS.items():
        yield f"own/{name}", stat.S_IFREG | 0o644, text.encode()
    files = {"init": PROGRAMS / "iblab-init"}
    files.update((f"own/iblab/{script.stem}", script) for script in SOURCE.glob("guest/*.sh"))
    files.update((f"modules/{n:02}-{module.name}", module) for n, module in enumerate(_modules()))
    for name, path in files.items():
        yield name, stat.S_IFREG | 0o755, path.read_bytes()
    yield "TRAILER!!!", 0, b""


def archive() -> bytes:
    """A cpio archive in the "newc" format."""
    out = bytearray()
    for inode, (name, mode, data) in enumerate(_entries(), 1):
        fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        out += b"070701" + b"%08x" * len(fields) % fields + name.encode() + b"\0"
        out += bytes(-len(out) % 4) + data
        out += bytes(-len(out) % 4)
    return bytes(out)
