# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

doctor_sources = files(
        'adapter.c',
        'host.c',
        'main.c',
        'partition.c',
        'ping.c',
        'port.c',
        'report.c',
        'selftest/bare.c',
        'selftest/bare_rings.c',
        'selftest/bare_trials.c',
        'selftest/offloads.c',
        'selftest/port_trials.c',
        'selftest/probes.c',
        'selftest/selftest.c',
        'selftest/stream.c',
        'subnet.c',
)

# The choice of port and P_Key is the driver's own code, which its library does not export.
built_files += executable('dpdk-ipoib-doctor', doctor_sources,
        '../../drivers/net/ipoib/ring/hca_port.c',
        c_args: [ipoib_cflags, '-DIPOIB_VERSION="@0@"'.format(meson.project_version())],
        dependencies: [ipoib_dep, ibverbs, ibumad, mlx5, threads],
        install_rpath: library_rpath,
        install: true)
