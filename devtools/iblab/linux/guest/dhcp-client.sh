#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Configures an interface by DHCP until it is ended. Debian's only client that speaks RFC 4390 is
# systemd-networkd.
#
#   dhcp-client INTERFACE

set -e
[ "${PRIVATE_MOUNTS:-}" ] || PRIVATE_MOUNTS=1 exec unshare --mount "$0" "$@"
mkdir -p /run/systemd
mount -t tmpfs tmpfs /run/systemd
mkdir /run/systemd/network
cat >/run/systemd/network/dhcp.network <<END
[Match]
Name=${1:?name an interface}
[Network]
DHCP=ipv4
KeepConfiguration=static
IPv6AcceptRA=no
END
# A read-only /sys tells it not to wait for udev.
mount -o remount,bind,ro /sys
export SYSTEMD_LOG_TARGET=console LD_LIBRARY_PATH=/tools/usr/lib/x86_64-linux-gnu/systemd
exec /tools/lib/systemd/systemd-networkd
