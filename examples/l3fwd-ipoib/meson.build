# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

libmnl = dependency('libmnl', required: false, method: 'pkg-config')
libsystemd = dependency('libsystemd', required: false, method: 'pkg-config')
build = libmnl.found() and libsystemd.found()
ext_deps += [libmnl, libsystemd]
deps += ['acl', 'fib', 'gso', 'hash', 'ip_frag', 'ipoib_gro', 'lpm', 'net_bond', 'net_ipoib', 'pdump']
deps += ['rcu', 'rib', 'telemetry']
cflags += '-fno-strict-aliasing'
allow_experimental_apis = true

# All but main(), for the benchmark to share.
l3fwd_sources = files(
        'base/addr.c',
        'base/lcore.c',
        'base/log.c',
        'base/thread.c',
        'config/access_rules.c',
        'config/options.c',
        'config/rules.c',
        'config/text.c',
        'control/control.c',
        'control/devices.c',
        'control/metrics.c',
        'control/reload.c',
        'control/report.c',
        'control/telemetry.c',
        'forward.c',
        'ip/arp.c',
        'ip/filter.c',
        'ip/icmp.c',
        'ip/input.c',
        'ip/ndisc.c',
        'ip/output.c',
        'ip/packet.c',
        'ip/solicit.c',
        'kernel/follow.c',
        'kernel/groups.c',
        'kernel/message.c',
        'kernel/mirror.c',
        'kernel/relay.c',
        'kernel/rib.c',
        'kernel/translate.c',
        'port/bond.c',
        'port/exchange.c',
        'port/link.c',
        'port/port.c',
        'port/tx.c',
        'table/access.c',
        'table/address.c',
        'table/multipath.c',
        'table/neigh.c',
        'table/path.c',
        'table/route.c',
        'worker.c',
)
sources = l3fwd_sources + files('main.c')
