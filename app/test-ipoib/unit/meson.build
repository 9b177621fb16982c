# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Each folder adds its suites to test_sources and what they link with to test_deps.
test_sources = files('fake_clock.c', 'runner_hooks.c')
test_deps = [dpdk_sdk, ipoib_internal_dep]

subdir('gro')
subdir('wire')
subdir('hca')
subdir('sa')
subdir('cm')
subdir('rxtx')
subdir('flow')

runner = static_library('dpdk-test-runner',
        dpdk_src / 'app/test/test.c',
        dpdk_src / 'app/test/commands.c',
        dependencies: dpdk_sdk,
        override_options: ['warning_level=0', 'werror=false'],
        c_args: '-w')
subdir('ctrl')
# The suites of the bursts once more, with the rings' assertions. Its test builds it.
executable('dpdk-test-ipoib-asserts', 'fake_clock.c', 'runner_hooks.c', rxtx_sources, ipoib_datapath,
        c_args: [cflags, '-DRTE_ENABLE_ASSERT'],
        override_options: 'optimization=1',
        include_directories: ipoib_include,
        link_whole: runner,
        link_with: ipoib_static,
        link_args: '-Wl,--wrap=ipoib_now',
        dependencies: ipoib_deps,
        build_by_default: false)
built_files += executable('dpdk-test-ipoib', test_sources,
        link_whole: runner,
        link_args: '-Wl,--wrap=ipoib_now',
        dependencies: test_deps,
        install_rpath: library_rpath,
        install: true)
