# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# The stock programs that the gateway's suite and demo run beside the router. Installing them
# would start their daemons on this host. Of Prometheus, only promtool is used.

unpack_packages gateway frr keepalived prometheus isc-dhcp-relay \
	libc-ares2 libjson-c5 libnftnl11 libpci3 libsensors5 libsnmp40 libwrap0 libyang2
