/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* What the checks of the self-test share. Each is a trial of one assumption on one datapath. */

#ifndef DOCTOR_TRIAL_H
#define DOCTOR_TRIAL_H

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_ether.h>

#include "doctor.h"

/* For anything that should take microseconds. */
#define PATIENCE_MS 3000
#define MIN_PACKET 28
#define MAX_DATAGRAM 4096
#define NOISE_LEN (2 * MAX_DATAGRAM)

struct trial {
	const struct subject *subject;
	bool direct;
	unsigned int longest_ms; /* What a trial may take of the time limit. */
	unsigned int share_ms;	 /* Of which those that merely run for a while take a part. */
	/* Two ports on the adapter port, for a trial that asks for them. */
	int from;
	int to;
	struct rte_ether_addr from_mac; /* As "to" knows it, and the reverse. */
	struct rte_ether_addr to_mac;
	uint16_t mtu;

	char finding[400];
	const char *restriction; /* The cure, if the trial has passed only in part. */
	bool dead;		 /* Nothing at all has arrived. */
};

/* Returns whether the assumption holds, after saying what was found. */
typedef bool trial_fn(struct trial *trial);

static inline __rte_format_printf(3, 4) bool conclude(struct trial *trial, bool passed,
						      const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(trial->finding, sizeof(trial->finding), format, args);
	va_end(args);
	return passed;
}

#define PASS(trial, ...) (conclude(trial, true, __VA_ARGS__), true)
#define FAIL(trial, ...) (conclude(trial, false, __VA_ARGS__), false)

/* Call after each poll that found nothing. A short wait spins; a long one frees the core. */
static inline void
relax(unsigned int *polls)
{
	if (++*polls > 1024)
		usleep(20);
	else if (*polls > 256)
		sched_yield();
}

/* stream.c: numbered packets from one port to the other, each checked to the last byte. */
struct stream {
	uint32_t count;	 /* Of each queue; or 0, with a time. */
	unsigned int ms; /* Sending ends after this long, if not 0. */
	uint16_t min_len;
	uint16_t max_len;
	bool shuffled;	      /* Otherwise each packet is one byte longer than the last. */
	uint8_t max_segments; /* These two count as 1 if they are 0. */
	uint8_t queues;
	uint8_t threads; /* That send. With 0 the receiving one does. */

	uint64_t passed;
	uint64_t ns;
};

void fill_with_noise(uint8_t *bytes, size_t len);
bool stream_run(struct trial *trial, struct stream *stream);
/* The IP packet that a stream has at this place. */
void stream_packet(uint8_t *packet, unsigned int len, uint32_t number);
/* Sends packets of one length without waiting for them; returns false if they are not taken. */
bool stream_send(int port, const struct rte_ether_addr *to, uint32_t first, unsigned int count,
		 uint16_t len);
struct rte_mbuf;
/* The number of a frame, or -1 if it is none of a stream's. */
int64_t stream_number(const struct rte_mbuf *m);
bool stream_is_intact(const struct rte_mbuf *m, uint16_t len);
/* The next frame that is a stream's, or NULL. */
struct rte_mbuf *stream_receive(int port, unsigned int l2_len, unsigned int wait_ms);
/* Sorts the times. */
double median_us(uint64_t *ns, unsigned int count);

/* port_trials.c: through the driver. */
trial_fn try_lengths, try_segments, try_inline, try_wraps, try_barriers, try_queues, try_cqe_128,
	try_full_ring, try_empty_ring, try_addresses, try_multicast, try_oversize, try_restart,
	try_arming, try_speed;

/* bare_trials.c: what the driver cannot be made to do, or only with the port's CM class. */
trial_fn try_inline_head, try_ring_end, try_rc_short, try_srq, try_last_wqe, try_send_error,
	try_qp_reset;

/* probes.c and offloads.c: these only report. */
trial_fn probe_limits, probe_sa, probe_rate, probe_ordering, probe_blueflame, probe_checksums,
	probe_timestamps, probe_rss, probe_source_qpn, probe_devx;

#endif /* DOCTOR_TRIAL_H */
