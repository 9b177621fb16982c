# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Plays the part of DPDK's file of this name, so that the library's own meson.build also serves
# unchanged in a DPDK tree.

# EAL's SIMD limit is experimental in DPDK 22.11.
cflags = ['-DALLOW_EXPERIMENTAL_API', '-DRTE_LOG_DEFAULT_LOGTYPE=lib.ipoib_gro']
deps = []
objs = []
static_rte_net = dpdk
subdir('ipoib_gro')

gro_include = include_directories('ipoib_gro')
gro_static = static_library('rte_ipoib_gro', sources,
        c_args: cflags,
        objects: objs,
        dependencies: dpdk,
        pic: true,
        install: true)
gro_shared = shared_library('rte_ipoib_gro',
        objects: gro_static.extract_all_objects(recursive: true),
        dependencies: dpdk,
        link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'ipoib_gro/version.map',
        link_depends: 'ipoib_gro/version.map',
        soversion: abi_version,
        install: true)
built_files += gro_shared
install_headers(headers)

pkgconfig_libraries += {
    'rte_ipoib_gro': {
        'description': 'Generic receive offload for IPoIB, Ethernet and bare IP',
        'names': ['rte_ipoib_gro'],
        'private': [],
    },
}

ipoib_gro_dep = declare_dependency(link_with: gro_shared,
        include_directories: gro_include,
        dependencies: dpdk)
ipoib_gro_static_dep = declare_dependency(link_with: gro_static,
        include_directories: gro_include,
        dependencies: dpdk)
meson.override_dependency('librte_ipoib_gro', ipoib_gro_dep)
