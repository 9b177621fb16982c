# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Provides the unmodified applications of the suite "apps". Installing Open vSwitch would start
# its daemons. The Linux hosts' step provides dnsmasq, and dpdk-example.sh DPDK's examples.

: "${deps:?}" "${dpdk_src:?}"

unpack_packages apps busybox openvswitch-common openvswitch-switch openvswitch-switch-dpdk
# The package that has these scripts also has a service, which binds devices at boot.
mkdir -p "$deps/examples"
ln -sf "$dpdk_src"/usertools/dpdk-{pmdinfo,telemetry}.py "$deps/examples/"
