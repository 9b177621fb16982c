# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# These suites replace what lies below ctrl/, and so have a program of their own.
ctrl_link_args = []
foreach replaced : [
        'ibv_attach_mcast', 'ibv_destroy_qp', 'ibv_detach_mcast',
        'ipoib_cm_add_user', 'ipoib_cm_agent_cm', 'ipoib_cm_agent_get', 'ipoib_cm_agent_put',
        'ipoib_cm_close', 'ipoib_cm_connect', 'ipoib_cm_remove_user',
        'ipoib_hca_make_av', 'ipoib_now', 'ipoib_queues_deliver', 'ipoib_queues_send',
        'ipoib_rc_connect', 'ipoib_rc_create', 'ipoib_rc_halt', 'ipoib_rq_ready',
        'ipoib_sa_discover', 'ipoib_sa_join', 'ipoib_sa_leave', 'ipoib_sa_path',
        'ipoib_sa_probe', 'ipoib_txq_halt',
]
    ctrl_link_args += '-Wl,--wrap=' + replaced
endforeach

built_files += executable('dpdk-test-ipoib-ctrl',
        '../fake_clock.c',
        '../runner_hooks.c',
        'rig.c',
        'test_connections.c',
        'test_mcast.c',
        'test_neighbours.c',
        'test_paths.c',
        # A replacement needs few of its arguments.
        c_args: '-Wno-unused-parameter',
        include_directories: include_directories('..'),
        link_whole: runner,
        link_args: ctrl_link_args,
        dependencies: [dpdk_sdk, ipoib_internal_dep])
