/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Settings that each break one thing that the driver assumes of an adapter, to show that the
 * doctor's self-test would notice. help.c describes them.
 */

#ifndef IBLAB_FLAWS_H
#define IBLAB_FLAWS_H

#define IBLAB_FLAWS(X)                                                                             \
	X(flaw_last_byte, 0, 0, 1)                                                                 \
	X(flaw_late_data, 0, 0, 1)                                                                 \
	X(flaw_inline_head, 0, 0, 1)                                                               \
	X(flaw_ring_end, 0, 0, 1)                                                                  \
	X(flaw_gather, 0, 0, 1)                                                                    \
	X(flaw_long_inline, 0, 0, 1)                                                               \
	X(flaw_shared_registers, 0, 0, 1)                                                          \
	X(flaw_quiet_flush, 0, 0, 1)                                                               \
	X(flaw_send_error, 0, 0, 1)                                                                \
	X(flaw_reset, 0, 0, 1)                                                                     \
	X(flaw_last_receive, 0, 0, 1)                                                              \
	X(flaw_empty_ring, 0, 0, 1)                                                                \
	X(flaw_overflow, 0, 0, 1)                                                                  \
	X(flaw_one_entry, 0, 0, 1)                                                                 \
	X(flaw_scatter_to_cqe, 0, 0, 1)                                                            \
	X(flaw_srq_links, 0, 0, 1)                                                                 \
	X(flaw_last_wqe, 0, 0, 1)                                                                  \
	X(flaw_source_lid, 0, 0, 1)                                                                \
	X(flaw_grh_flag, 0, 0, 1)                                                                  \
	X(flaw_echo, 0, 0, 1)                                                                      \
	X(flaw_full_cq, 0, 0, 1)                                                                   \
	X(flaw_cq_wrap, 0, 0, 24)                                                                  \
	X(flaw_cqe_size, 0, 0, 1)                                                                  \
	X(flaw_arming, 0, 0, 1)                                                                    \
	X(ud_offloads, 0, 0, 1)

/* The kernel's own queues are spared. */
#define FLAW(hca, qp, name) ((hca)->adapter->settings.flaw_##name && !(qp)->kernel)

#endif /* IBLAB_FLAWS_H */
