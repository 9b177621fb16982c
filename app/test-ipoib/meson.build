# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

if dpdk_src == ''
    message('dpdk-test-ipoib is not built: it needs the test runner of the tree named by dpdk_src')
    subdir_done()
endif

# The tests that run the fuzzers build them, with clang.
subdir('unit')
subdir('agent')
subdir('bench')
subdir('e2e/lab')
