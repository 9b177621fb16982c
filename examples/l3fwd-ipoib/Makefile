# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Builds the router against installed copies of DPDK, net_ipoib and the GRO library.

APP = dpdk-l3fwd-ipoib
PKGCONF ?= pkg-config
PACKAGES = librte_net_ipoib libmnl libsystemd

ifneq ($(shell $(PKGCONF) --exists $(PACKAGES) && echo found),found)
$(error $(PKGCONF) does not find all of $(PACKAGES): install them, or set PKG_CONFIG_PATH)
endif

CFLAGS ?= -O3
override CFLAGS += -I. -D_GNU_SOURCE -DALLOW_EXPERIMENTAL_API -fno-strict-aliasing
override CFLAGS += $(shell $(PKGCONF) --cflags $(PACKAGES))
override LDLIBS += $(shell $(PKGCONF) --libs $(PACKAGES)) -lrte_net_bond -pthread

build/$(APP): $(wildcard *.[ch] */*.[ch]) Makefile
	@mkdir -p build
	$(CC) $(CFLAGS) $(filter %.c,$^) -o $@ $(LDFLAGS) $(LDLIBS)

.PHONY: clean
clean:
	rm -rf build
