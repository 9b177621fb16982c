# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# NAME.py prints the figures of benchmark NAME. The C files that are not built here are commands
# of the agent.

subdir('kernel')

# Linked with the shared library, as librte_gro is.
if cc.has_header('valgrind/callgrind.h')
    executable('ipoib-gro-bench', 'gro.c', '../unit/gro/segment.c', dependencies: ipoib_gro_dep)
    executable('ipoib-flow-bench', 'flow.c', dependencies: dpdk)
endif

if not is_disabler(l3fwd_dep)
    built_files += executable('bench-gateway', 'gateway.c', 'ring_router.c',
            dependencies: [l3fwd_dep,
                cc.find_library('rte_net_ring', dirs: dpdk.get_variable('libdir'))])
endif
