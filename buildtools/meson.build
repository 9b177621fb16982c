# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Finds the driver SDK headers, which distributions leave out: the installed ones, else those of
# the tree named by dpdk_src. They are copied alone, so that none shadows an installed header.

dpdk_src = get_option('dpdk_src')
if dpdk_src != ''
    # The internal interfaces may change even within a stable branch.
    # Not fs.read(), which refuses a file in the build folder, where set-up puts the tree.
    source_version = run_command('cat', dpdk_src / 'VERSION', check: true).stdout().strip()
    if source_version != dpdk.version()
        error('dpdk_src holds DPDK @0@, but @1@ is installed: name the tree of that version'
                .format(source_version, dpdk.version()))
    endif
endif
sdk_headers = []
if not cc.has_header('ethdev_driver.h', dependencies: dpdk)
    if dpdk_src == ''
        error('DPDK is installed without its driver SDK: give its source tree as DPDK_SRC to the scripts of devtools, or as -Ddpdk_src to meson')
    endif
    sdk_headers += [
            'drivers/bus/vdev/bus_vdev_driver.h',
            'lib/eal/include/bus_driver.h',
            'lib/eal/include/dev_driver.h',
            'lib/ethdev/ethdev_driver.h',
            'lib/ethdev/ethdev_vdev.h',
            'lib/ethdev/rte_flow_driver.h',
    ]
endif
if dpdk_src != ''
    sdk_headers += [
            'app/test/test.h',
            'lib/eal/include/rte_test.h',
            'lib/eal/linux/include/rte_os_shim.h',
    ]
endif
foreach header : sdk_headers
    configure_file(input: dpdk_src / header, output: fs.name(header), copy: true)
endforeach

dpdk_sdk = declare_dependency(
        include_directories: include_directories('.', is_system: true),
        compile_args: ['-DALLOW_INTERNAL_API', '-DALLOW_EXPERIMENTAL_API'],
        dependencies: [
            dpdk,
            cc.find_library('rte_bus_vdev', dirs: dpdk.get_variable('libdir')),
        ])
