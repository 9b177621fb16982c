/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The doorbell register of a send ring. Each process has it at an address of its own: a secondary
 * maps the page through the primary's descriptor, as DPDK's txq_uar_init_secondary() does.
 */

#ifndef IPOIB_RING_DOORBELL_H
#define IPOIB_RING_DOORBELL_H

#include "ring/hca.h"
#include "util/gate.h"

/* Used inside the ring's gate. */
struct ipoib_doorbell {
	uint8_t *reg;	   /* The half to write next. */
	uint32_t flip;	   /* The bits that differ in the other half's address, if it has two. */
	uint32_t mappings; /* ipoib_mappings of the process that has "reg". */
	uint8_t *in_primary;
	const struct ipoib_hca *hca;
	off_t mmap_offset;
};

/* Names the set of registers that this process has mapped. No other process has the number. */
extern uint32_t ipoib_mappings;

/* Finds the register in this process. A failure is logged. */
bool ipoib_doorbell_locate(struct ipoib_doorbell *doorbell);

/* A secondary process's way to the registers of one port. */
struct ipoib_doorbell_pages {
	LIST_ENTRY(ipoib_doorbell_pages) link;
	const struct ipoib_hca *hca;
	int fd;
	SLIST_HEAD(, ipoib_doorbell_page) pages;
};

/* Takes over fd, which is the primary's verbs context. "number" is new, and from the primary. */
void ipoib_doorbell_pages_open(struct ipoib_doorbell_pages *pages, const struct ipoib_hca *hca,
			       int fd, uint32_t number);
/* No burst of the port may be under way. */
void ipoib_doorbell_pages_close(struct ipoib_doorbell_pages *pages);

#endif /* IPOIB_RING_DOORBELL_H */
