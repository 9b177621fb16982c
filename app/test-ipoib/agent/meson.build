# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# One file a line, in alphabetical order. Each registers its own commands.
agent_sources = files(
        'bridge.c',
        'contract.c',
        'ethdev.c',
        'fast_free.c',
        'flow.c',
        'frames.c',
        'hold_up.c',
        'jobs.c',
        'main.c',
        'memory.c',
        'message.c',
        'pmd.c',
        'pools.c',
        'queues.c',
        'rdmacm.c',
        'regions.c',
        'traffic.c',
        'tsan.c',
        'wqes.c',
)
if cc.has_header('valgrind/callgrind.h')
    agent_sources += files('../bench/datapath.c', '../bench/receive.c', '../bench/send.c')
endif
agent_deps = [dpdk_sdk, ipoib_dep, ibverbs, mlx5, numa, rdmacm, threads]

built_files += executable('ipoib-test-agent', agent_sources,
        dependencies: agent_deps)

# It replaces the allocator, as a sanitizer does.
shared_module('ipoib-failing-allocator', 'failing_allocator.c',
        dependencies: [dpdk, threads],
        override_options: 'b_sanitize=none')
