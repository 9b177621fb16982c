# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# The stock programs that the gateway's suite and demo run beside the router. Installing them
# would start their daemons on this host.

unpack_packages gateway frr keepalived 'promtool|prometheus' isc-dhcp-relay
