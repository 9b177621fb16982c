# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Plays the part of DPDK's file of this name, so that each example's own meson.build also serves
# unchanged in a DPDK tree.

cflags = []
deps = []
ext_deps = []

subdir('ipoib-gro-pcap')
if build
    built_files += executable('dpdk-ipoib-gro-pcap', sources,
            dependencies: [ipoib_gro_static_dep, ext_deps],
            install: true)
else
    message('dpdk-ipoib-gro-pcap is not built: it needs libpcap')
endif

ext_deps = []
subdir('l3fwd-ipoib')
l3fwd_dep = disabler()
if build
    l3fwd_deps = [ipoib_dep, ipoib_gro_dep, ext_deps, threads, net_bond]
    l3fwd_dep = declare_dependency(
            link_with: static_library('l3fwd_ipoib', l3fwd_sources,
                    c_args: [cflags, '-DALLOW_EXPERIMENTAL_API'],
                    include_directories: 'l3fwd-ipoib',
                    dependencies: l3fwd_deps),
            include_directories: 'l3fwd-ipoib',
            dependencies: l3fwd_deps)
    built_files += executable('dpdk-l3fwd-ipoib', 'l3fwd-ipoib/main.c',
            dependencies: l3fwd_dep,
            install_rpath: library_rpath,
            install: true)
else
    message('dpdk-l3fwd-ipoib is not built: it needs libmnl and libsystemd')
endif
