# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

if is_disabler(l3fwd_dep)
    subdir_done()
endif

built_files += executable('bench-gateway', 'bench.c', 'ring_router.c',
        dependencies: [l3fwd_dep,
            cc.find_library('rte_net_ring', dirs: dpdk.get_variable('libdir'))])
