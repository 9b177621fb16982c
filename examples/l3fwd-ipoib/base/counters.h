/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the router counts: the constant, the name that users see, and its meaning. */

#ifndef L3FWD_COUNTERS_H
#define L3FWD_COUNTERS_H

#define COUNTERS(X)                                                                                \
	X(FORWARDED, "forwarded", "Packets routed to a port")                                      \
	X(SLOW_PATH, "slow_path", "Frames that left the forwarding loop")                          \
	X(FRAGMENTED, "fragmented", "Packets fragmented")                                          \
	X(MSS_CLAMPED, "mss_clamped", "SYNs whose MSS was lowered")                                \
	X(GRO_SEGMENTS, "gro_segments", "TCP segments merged")                                     \
	X(GRO_PACKETS, "gro_packets", "Packets that merged segments became")                       \
	X(ECHO_REPLIES, "echo_replies", "Pings answered")                                          \
	X(ICMP_ERRORS, "icmp_errors", "ICMP errors made")                                          \
	X(ICMP_LIMITED, "icmp_limited", "ICMP errors withheld by the rate limit")                  \
	X(SOLICITATIONS, "solicitations", "ARP requests and neighbour solicitations")              \
	X(NEIGHBOURS_REFUSED, "neighbours_refused", "Times that the neighbour table was full")     \
	X(ADDRESS_CONFLICTS, "address_conflicts", "Claims of our addresses by other hosts")        \
	X(SLEEPS, "sleeps", "Times that an lcore slept")                                           \
	X(TO_KERNEL, "to_kernel", "Frames handed to the kernel")                                   \
	X(FROM_KERNEL, "from_kernel", "Frames that the kernel sent")                               \
	X(KERNEL_DUMPS, "kernel_dumps", "Times that all the kernel's tables were read")            \
	X(KERNEL_OVERRUNS, "kernel_overruns", "Times that netlink lost messages")                  \
	X(ROUTES_REFUSED, "routes_refused", "Times that a route of the kernel found no room")      \
	X(RELOADS_FAILED, "reloads_failed", "Reloads that changed nothing for a fault")            \
	X(ADAPTER_FAULTS, "adapter_faults", "Times that a device was reset or lost")               \
	X(DROP_MALFORMED, "drop_malformed", NULL)                                                  \
	X(DROP_NOT_FOR_US, "drop_not_for_us", NULL)                                                \
	X(DROP_PROTOCOL, "drop_protocol", NULL)                                                    \
	X(DROP_BAD_ADDRESS, "drop_bad_address", NULL)                                              \
	X(DROP_REVERSE_PATH, "drop_reverse_path", NULL)                                            \
	X(DROP_ACCESS, "drop_access", NULL)                                                        \
	X(DROP_NO_ROUTE, "drop_no_route", NULL)                                                    \
	X(DROP_BLACKHOLE, "drop_blackhole", NULL)                                                  \
	X(DROP_UNREACHABLE, "drop_unreachable", NULL)                                              \
	X(DROP_PROHIBITED, "drop_prohibited", NULL)                                                \
	X(DROP_TTL, "drop_ttl", NULL)                                                              \
	X(DROP_TOO_BIG, "drop_too_big", NULL)                                                      \
	X(DROP_UNRESOLVED, "drop_unresolved", NULL)                                                \
	X(DROP_HOLD_FULL, "drop_hold_full", NULL)                                                  \
	X(DROP_KERNEL, "drop_kernel", NULL)                                                        \
	X(DROP_NO_MBUF, "drop_no_mbuf", NULL)                                                      \
	X(DROP_TX, "drop_tx", NULL)

#define COUNTER_CONSTANT(constant, name, meaning) constant,

enum counter {
	COUNTERS(COUNTER_CONSTANT) NB_COUNTERS,
	FIRST_DROP = DROP_MALFORMED,
};

#endif /* L3FWD_COUNTERS_H */
