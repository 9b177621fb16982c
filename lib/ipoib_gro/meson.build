# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

sources = files(
        'cksum.c',
        'cksum_pseudo.c',
        'gro_fast_portable.c',
        'gro_merge.c',
        'gro_parse.c',
        'rte_ipoib_gro.c',
)
headers = files('rte_ipoib_cksum.h', 'rte_ipoib_gro.h')
deps += 'net'

# Packing the fields of a flow into vectors, as the compiler would, costs more than storing them
# one by one. Hoisting what IPv4 and IPv6 have in common spills registers.
cflags += cc.get_supported_arguments('-fno-strict-aliasing', '-fno-tree-slp-vectorize',
        '-fno-code-hoisting')

if host_machine.cpu_family().startswith('x86')
    objs += static_library('ipoib_gro_avx2', 'cksum_avx2.c', 'gro_fast_avx2.c',
            c_args: [cflags, '-mavx2', '-mbmi2', '-mmovbe', '-mtune=haswell'],
            dependencies: static_rte_net,
            pic: true).extract_all_objects(recursive: true)
endif
