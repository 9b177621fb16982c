# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Plays the part of DPDK's file of this name, so that the driver's own meson.build also serves
# unchanged in a DPDK tree.

is_linux = host_machine.system() == 'linux'
build = true
cflags = ['-DRTE_LOG_DEFAULT_LOGTYPE=pmd.net.ipoib']
deps = []
ext_deps = []
objs = []
static_rte_ipoib_gro = [dpdk_sdk, ipoib_gro_dep]
subdir('net/ipoib')
if not build
    error('net/ipoib cannot be built: ' + reason)
endif

ipoib_cflags = cflags
ipoib_include = include_directories('net/ipoib')
net_bond = cc.find_library('rte_net_bond', dirs: dpdk.get_variable('libdir'))
ipoib_deps = [dpdk_sdk, ext_deps, threads, ipoib_gro_dep, net_bond]
ipoib_static = static_library('rte_net_ipoib', sources,
        c_args: cflags,
        include_directories: ipoib_include,
        dependencies: ipoib_deps,
        c_pch: get_option('optimization') == 'g' ? '../buildtools/precompiled.h' : [],
        objects: objs,
        pic: true,
        install: true)
ipoib_shared = shared_library('rte_net_ipoib',
        objects: ipoib_static.extract_all_objects(recursive: true),
        dependencies: ipoib_deps,
        link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'net/ipoib/version.map',
        link_depends: 'net/ipoib/version.map',
        soversion: abi_version,
        install_rpath: library_rpath,
        install: true)
built_files += ipoib_shared
install_headers(headers)

# EAL loads whatever it finds in its plugin folder, wherever our own prefix is.
if get_option('plugin_link')
    install_symlink('librte_net_ipoib.so',
            pointing_to: libdir / fs.name(ipoib_shared.full_path()),
            install_dir: cc.get_define('RTE_EAL_PMD_PATH', dependencies: dpdk).strip('"'))
endif

pkgconfig_libraries += {
    'rte_net_ipoib': {
        'description': 'DPDK poll-mode driver for IP over InfiniBand',
        'names': ['rte_net_ipoib', 'rte_ipoib_gro'],
        'private': ext_deps,
    },
}

# For applications.
ipoib_dep = declare_dependency(link_with: ipoib_shared,
        include_directories: ipoib_include,
        dependencies: dpdk)
meson.override_dependency('librte_net_ipoib', ipoib_dep)

# For the suites, which reach the driver's internals.
ipoib_datapath = []
foreach source : sources
    if fs.name(fs.parent(source)) in ['rxtx', 'ring']
        ipoib_datapath += source
    endif
endforeach
ipoib_internal_dep = declare_dependency(link_whole: ipoib_static,
        include_directories: ipoib_include,
        dependencies: ipoib_deps)
