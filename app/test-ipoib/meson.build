# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

if dpdk_src == ''
    message('dpdk-test-ipoib is not built: it needs the test runner of the tree named by dpdk_src')
    subdir_done()
endif

# Each folder adds its suites to test_sources and what they link with to test_deps.
test_sources = files('fake_clock.c', 'runner_hooks.c')
test_deps = [dpdk_sdk, ipoib_internal_dep]

subdir('gro')
subdir('wire')
subdir('hca')
subdir('sa')
subdir('cm')
subdir('agent')
subdir('bench/kernel')
subdir('e2e/lab')
subdir('gateway')

executable('ipoib-rx-loops-bench', 'bench/rx_loops.c', dependencies: ipoib_internal_dep)

runner = static_library('dpdk-test-runner',
        dpdk_src / 'app/test/test.c',
        dpdk_src / 'app/test/commands.c',
        dependencies: dpdk_sdk,
        override_options: ['warning_level=0', 'werror=false'],
        c_args: '-w')
subdir('ctrl')
built_files += executable('dpdk-test-ipoib', test_sources,
        link_whole: runner,
        link_args: '-Wl,--wrap=ipoib_now',
        dependencies: test_deps,
        install_rpath: library_rpath,
        install: true)
