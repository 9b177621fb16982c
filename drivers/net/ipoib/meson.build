# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

if not is_linux
    build = false
    reason = 'only supported on Linux'
    subdir_done()
endif

foreach package : ['libibverbs', 'libmlx5', 'libibumad', 'librdmacm', 'numa']
    dep = dependency(package, required: false, method: 'pkg-config')
    if not dep.found()
        build = false
        reason = 'missing dependency, "@0@"'.format(package)
        subdir_done()
    endif
    ext_deps += dep
endforeach

deps += ['hash', 'ipoib_gro', 'rcu']
if is_variable('static_rte_net_bond')
    deps += 'net_bond'
endif
cflags += '-fno-strict-aliasing'
# The tables of packet types name a default first, and then the exceptions.
cflags += '-Wno-override-init'
# Packing a loop's values into vectors, as the compiler would, costs more than it saves.
cflags += cc.get_supported_arguments('-fno-tree-slp-vectorize')
if cc.has_member('struct ibv_port_attr', 'active_speed_ex',
        prefix: '#include <infiniband/verbs.h>', dependencies: ext_deps)
    cflags += '-DHAVE_IBV_ACTIVE_SPEED_EX'
endif
# The rings' invariants are checked in debug builds.
if get_option('optimization') in ['0', 'g', '1']
    cflags += '-DRTE_ENABLE_ASSERT'
endif
headers = files('rte_pmd_ipoib.h')

# One file a line, in alphabetical order.
sources = files(
        'ctrl/announce.c',
        'ctrl/av.c',
        'ctrl/claim.c',
        'ctrl/conn.c',
        'ctrl/conn_qp.c',
        'ctrl/conn_table.c',
        'ctrl/conn_tx.c',
        'ctrl/learn.c',
        'ctrl/link.c',
        'ctrl/mcast.c',
        'ctrl/mcast_find.c',
        'ctrl/mcast_join.c',
        'ctrl/neigh.c',
        'ctrl/path.c',
        'ctrl/queues.c',
        'ctrl/resolve.c',
        'ctrl/snoop.c',
        'ctrl/ud_qp.c',
        'ipoib_args.c',
        'ipoib_ethdev.c',
        'ipoib_flow.c',
        'ipoib_flow_parse.c',
        'ipoib_intr.c',
        'ipoib_rss_ops.c',
        'ipoib_rxq.c',
        'ipoib_secondary.c',
        'ipoib_small_pool.c',
        'ipoib_start.c',
        'ipoib_stats.c',
        'ipoib_telemetry.c',
        'ipoib_txq.c',
        'ipoib_vdev.c',
        'mad/cm.c',
        'mad/cm_agent.c',
        'mad/cm_id.c',
        'mad/cm_send.c',
        'mad/sa.c',
        'mad/sa_cleanup.c',
        'mad/sa_discover.c',
        'mad/sa_group.c',
        'mad/sa_netif.c',
        'mad/sa_probe.c',
        'mad/sa_quota.c',
        'mad/sa_rdmacm.c',
        'mad/sa_refresh.c',
        'mad/sa_request.c',
        'mad/sa_share.c',
        'mad/sa_transport.c',
        'mad/sa_umad.c',
        'mad/ucma.c',
        'mad/umad.c',
        'port/dispatch.c',
        'port/events.c',
        'port/macs.c',
        'port/port.c',
        'port/rx_service.c',
        'port/salvage.c',
        'port/secondaries.c',
        'port/status.c',
        'port/takeover.c',
        'ring/cq.c',
        'ring/doorbell.c',
        'ring/hca.c',
        'ring/hca_clock.c',
        'ring/hca_counter.c',
        'ring/hca_memory.c',
        'ring/hca_port.c',
        'ring/hca_qp.c',
        'ring/mr.c',
        'ring/rq.c',
        'ring/sq.c',
        'rte_pmd_ipoib.c',
        'rxtx/burst_direct.c',
        'rxtx/burst_verbs.c',
        'rxtx/inbox.c',
        'rxtx/next_hop.c',
        'rxtx/offload.c',
        'rxtx/rss.c',
        'rxtx/rx.c',
        'rxtx/rx_flow.c',
        'rxtx/rx_frame.c',
        'rxtx/rx_pools.c',
        'rxtx/rx_sender.c',
        'rxtx/rx_spread.c',
        'rxtx/salvage.c',
        'rxtx/tx.c',
        'rxtx/tx_bounce.c',
        'rxtx/tx_frame.c',
        'rxtx/tx_hold.c',
        'rxtx/tx_neigh.c',
        'rxtx/tx_route.c',
        'rxtx/txq.c',
        'table/flow.c',
        'table/local_ip.c',
        'table/peer.c',
        'table/request.c',
        'table/tables.c',
        'util/clock.c',
        'util/evloop.c',
        'util/gate.c',
        'util/log.c',
        'util/lru.c',
        'util/map.c',
        'util/mbuf.c',
        'util/slab.c',
        'util/timer.c',
        'wire/addr.c',
        'wire/arp_nd.c',
        'wire/classify.c',
        'wire/cm_msg.c',
        'wire/dhcp.c',
        'wire/dhcp_exchange.c',
        'wire/icmp.c',
        'wire/igmp_mld.c',
        'wire/inet.c',
        'wire/query.c',
        'wire/sa_record.c',
)

if host_machine.cpu_family() == 'x86_64'
    avx2_deps = ext_deps
    foreach name_of_dep : deps
        avx2_deps += get_variable('static_rte_' + name_of_dep, [])
    endforeach
    objs += static_library('ipoib_avx2', 'rxtx/burst_avx2.c',
            c_args: [cflags, '-mavx2', '-mbmi2', '-mmovbe', '-mtune=haswell'],
            dependencies: avx2_deps,
            pic: true).extract_all_objects(recursive: false)
endif
