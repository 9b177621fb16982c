/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The list of assumptions, their order, and what follows from each that fails. */

#include <stdlib.h>
#include <string.h>

#include <rte_ethdev.h>
#include <rte_pmd_ipoib.h>

#include "selftest/selftest.h"
#include "selftest/trial.h"

#define BUG "attach this report to a bug"
/* No trial begins in the last part of the time limit, so that it can end within it. */
#define RESERVE_PERCENT 8
#define SHARE_PERCENT 20
/* The timed trials but for the longest take parts of this, however long the time limit is. */
#define USUAL_SHARE_MS 11000u
#define HUNG_SECONDS 30

enum kind {
	BOTH_DATAPATHS,
	DIRECT_ONLY,
	TO_VERBS, /* From each datapath, so that a fault shows which side has it. */
	TO_DIRECT,
	PROBE,
	MLX5_PROBE,
};

struct assumption {
	const char *name;
	trial_fn *try;
	enum kind kind;
	const struct port_conf *ports; /* NULL if it needs none. */
	/* What to do if it fails on verbs too. Only then is a port of use at all. */
	const char *fall_back;
	bool optional; /* A port with default settings does not rely on it. */
};

static const struct port_conf plain, large = {.large_mbufs = true}, chains = {.chains = true},
				     all_inline = {.devargs = "inline=950", .tx_descriptors = 64},
				     many_queues = {.tx_queues = 20, .tx_descriptors = 64},
				     long_cqes, longest_ring = {.rx_descriptors = 4096},
				     native = {.devargs = "l2=native"}, short_mtu = {.mtu = 900},
				     sleeping = {.interrupts = true};

/*
 * The quick ones first. Neighbours with the same ports share them. What each assumes:
 *
 *   to-verbs, to-direct  Packets of every length pass between the datapaths.
 *   inline-head          A WQE may have inline bytes before its pointers.
 *   ring-end             A WQE may cross the ring's end at any block.
 *   segments             Chains of 1 to 8 mbufs are gathered.
 *   largest-inline       inline=950 works.
 *   full-ring            A ring of 4,096 fills to its last entry unpolled.
 *   queues               20 QPs can share doorbell registers between cores.
 *   cqe-128              MLX5_CQE_SIZE=128 does no harm.
 *   rc-short             RC messages of 1 to 64 bytes land in their buffer.
 *   srq, last-wqe        An SRQ follows its links, and tells of a QP's end.
 *   addresses            A completion has the source LID, QPN and GRH flag.
 *   oversize             Datagrams of up to 4,096 bytes harm nothing.
 *   send-error           A bad key fails one send and flushes the rest.
 *   qp-reset, restart    A QP in error is flushed, and starts anew at 0.
 *   arming               A CQ can be armed again and again.
 *   multicast            A second port gets multicast, and its sender none.
 *   empty-ring           A ring without buffers only drops.
 *   barriers             Full bursts between cores are whole and in order.
 *   wraps                The rings and their 16- and 24-bit counters wrap.
 */
static const struct assumption assumptions[] = {
	{"to-verbs", try_lengths, TO_VERBS, &large, NULL, false},
	{"to-direct", try_lengths, TO_DIRECT, &large, NULL, false},
	{"inline-head", try_inline_head, DIRECT_ONLY, NULL, NULL, false},
	{"ring-end", try_ring_end, DIRECT_ONLY, NULL, NULL, false},
	{"segments", try_segments, BOTH_DATAPATHS, &chains, "send no chains of mbufs", true},
	{"largest-inline", try_inline, BOTH_DATAPATHS, &all_inline, "leave inline= at its default",
	 true},
	{"full-ring", try_full_ring, BOTH_DATAPATHS, &longest_ring, NULL, false},
	{"queues", try_queues, BOTH_DATAPATHS, &many_queues, "use at most 16 queues on the adapter",
	 true},
	{"cqe-128", try_cqe_128, BOTH_DATAPATHS, &long_cqes, "leave MLX5_CQE_SIZE unset", true},
	{"rc-short", try_rc_short, BOTH_DATAPATHS, NULL, "use mode=datagram", true},
	{"srq", try_srq, BOTH_DATAPATHS, NULL, "use mode=datagram", true},
	{"last-wqe", try_last_wqe, BOTH_DATAPATHS, NULL, "use mode=datagram", true},
	{"addresses", try_addresses, BOTH_DATAPATHS, &native, NULL, false},
	{"oversize", try_oversize, BOTH_DATAPATHS, &short_mtu, NULL, false},
	{"send-error", try_send_error, BOTH_DATAPATHS, NULL, NULL, false},
	{"qp-reset", try_qp_reset, BOTH_DATAPATHS, NULL, NULL, false},
	{"arming", try_arming, BOTH_DATAPATHS, &sleeping, "poll, and use no Rx interrupts", true},
	{"multicast", try_multicast, BOTH_DATAPATHS, &plain, NULL, false},
	{"empty-ring", try_empty_ring, BOTH_DATAPATHS, &plain, NULL, false},
	{"restart", try_restart, BOTH_DATAPATHS, &plain, NULL, false},
	{"speed", try_speed, BOTH_DATAPATHS, &plain, NULL, false},
	{"barriers", try_barriers, BOTH_DATAPATHS, &plain, NULL, false},
	{"wraps", try_wraps, BOTH_DATAPATHS, &plain, NULL, false},
	{"limits", probe_limits, PROBE, NULL, NULL, true},
	{"sa", probe_sa, PROBE, NULL, NULL, true},
	{"rate", probe_rate, PROBE, NULL, NULL, true},
	{"ordering", probe_ordering, PROBE, NULL, NULL, true},
	{"blueflame", probe_blueflame, MLX5_PROBE, NULL, NULL, true},
	{"checksums", probe_checksums, MLX5_PROBE, NULL, NULL, true},
	{"timestamps", probe_timestamps, MLX5_PROBE, NULL, NULL, true},
	{"rss", probe_rss, PROBE, NULL, NULL, true},
	{"source-qpn", probe_source_qpn, PROBE, NULL, NULL, true},
	{"devx", probe_devx, MLX5_PROBE, NULL, NULL, true},
};

/* Step n tries assumption n % COUNT: all on verbs, then all on the direct path, then the probes. */
#define COUNT RTE_DIM(assumptions)
enum round {
	VERBS,
	DIRECT,
	PROBES,
	NB_ROUNDS,
};

/* Shared with the child processes. */
static struct {
	const struct subject *subject;
	const char *part;
	unsigned int seconds;
	uint64_t last_start, end;
	unsigned int step;
	bool in_trial;
	bool stopped; /* By one cause, which has been reported. */
	unsigned int passed, late, pointless;
	bool failed[NB_ROUNDS][COUNT];
	bool dead[NB_ROUNDS];
	bool broken[NB_ROUNDS]; /* Something has failed that every port relies on. */
} *run;

/* Returns false for a step that is no check. */
static bool
name_step(unsigned int step, bool mlx5, char name[NAME_LEN])
{
	static const char *const rounds[] = {"verbs", "direct", "probe"};
	enum kind kind = assumptions[step % COUNT].kind;
	enum round round = step / COUNT;

	snprintf(name, NAME_LEN, "%s-%s", rounds[round], assumptions[step % COUNT].name);
	if (!mlx5 && (round == DIRECT || kind == TO_DIRECT || kind == MLX5_PROBE))
		return false;
	return kind >= PROBE ? round == PROBES
			     : round == DIRECT || (round == VERBS && kind != DIRECT_ONLY);
}

bool
self_test_has(const char *part)
{
	char name[NAME_LEN];

	for (unsigned int step = 0; step < NB_ROUNDS * COUNT; step++) {
		if (name_step(step, true, name) && strstr(name, part) != NULL)
			return true;
	}
	return false;
}

static void
record_failure(const char *finding)
{
	unsigned int index = run->step % COUNT;
	const struct assumption *a = &assumptions[index];
	enum round round = run->step / COUNT;
	/* Whatever has the direct path at either end can do without it. */
	bool direct = round == DIRECT || a->kind == TO_DIRECT;
	bool verbs_too = !direct || run->broken[VERBS] ||
			 (round == DIRECT && a->kind != TO_DIRECT && run->failed[VERBS][index]);
	char name[NAME_LEN], cure[200];

	name_step(run->step, true, name);
	if (round == PROBES) {
		report(name, VERDICT_OK, NULL, "no result: %s", finding);
		return;
	}
	run->failed[round][index] = true;
	run->broken[direct ? DIRECT : VERBS] |= !a->optional;
	snprintf(cure, sizeof(cure), "%s; " BUG,
		 !verbs_too		? "use datapath=verbs"
		 : a->fall_back != NULL ? a->fall_back
		 : !direct && run->subject->mlx5
			 ? "use datapath=direct if its checks pass, or else the kernel's IPoIB"
			 : "use the kernel's IPoIB");
	report(name, VERDICT_PROBLEM, cure, "%s", finding);
}

static void
close_ports(struct trial *trial)
{
	port_close(trial->to);
	port_close(trial->from);
	trial->from = trial->to = -1;
}

static int
open_port(const struct trial *trial, struct port_conf conf, bool direct)
{
	char devargs[64];

	snprintf(devargs, sizeof(devargs), "datapath=%s%s%s", direct ? "direct" : "verbs",
		 conf.devargs != NULL ? "," : "", conf.devargs != NULL ? conf.devargs : "");
	conf.devargs = devargs;
	return port_open(trial->subject, &conf);
}

static bool
introduce(int port, int peer, struct rte_ether_addr *mac)
{
	struct rte_pmd_ipoib_info info;

	return rte_pmd_ipoib_info_get(peer, &info) == 0 &&
	       rte_pmd_ipoib_peer_add(port, &info.addr, mac) == 0;
}

static bool
open_ports(struct trial *trial, const struct assumption *a)
{
	struct port_conf sender = *a->ports, receiver = *a->ports;

	sender.rx_descriptors = 256;
	receiver.tx_queues = 1;
	/* libmlx5 reads this as it makes a CQ. */
	if (a->ports == &long_cqes)
		setenv("MLX5_CQE_SIZE", "128", 1);
	trial->from = open_port(trial, sender, trial->direct);
	if (trial->from >= 0)
		trial->to =
			open_port(trial, receiver,
				  a->kind == BOTH_DATAPATHS ? trial->direct : a->kind == TO_DIRECT);
	if (a->ports == &long_cqes)
		unsetenv("MLX5_CQE_SIZE");
	if (trial->to >= 0 && introduce(trial->from, trial->to, &trial->to_mac) &&
	    introduce(trial->to, trial->from, &trial->from_mac) &&
	    rte_eth_dev_get_mtu(trial->from, &trial->mtu) == 0)
		return true;
	return FAIL(trial, "a port does not come up: %s", port_last_message());
}

/* The driver recovers from much, which must not hide that it had to. */
static bool
ports_are_unharmed(struct trial *trial)
{
	static const char *const faults[] = {"qp_recoveries", "tx_drop_adapter_error",
					     "rx_drop_adapter_error"};

	for (unsigned int i = 0; i < RTE_DIM(faults); i++) {
		if (port_xstat(trial->from, faults[i]) + port_xstat(trial->to, faults[i]) != 0)
			return FAIL(trial, "the adapter has reported an error: %s rose", faults[i]);
	}
	return port_guards_intact() ||
	       FAIL(trial, "bytes behind a receive buffer were overwritten");
}

/* Without the SA no link comes up and nothing is sent, which says nothing of the adapter. */
static bool
sa_is_to_blame(const struct trial *trial)
{
	struct subject subject = *trial->subject;
	struct rte_eth_stats stats;
	bool blamed;

	if (subject.umad)
		blamed = ask_sa(&subject) >= SA_BUSY;
	else if (trial->to < 0)
		blamed = strstr(port_last_message(), "not answer") != NULL;
	else
		blamed = trial->dead && rte_eth_stats_get(trial->from, &stats) == 0 &&
			 stats.opackets == 0 && port_xstat(trial->from, "tx_held") != 0;
	if (blamed)
		report("self-test", VERDICT_PROBLEM,
		       "run the doctor again, to see whether the subnet manager has stopped or is busy",
		       "not run to its end: the SA no longer answers");
	return blamed;
}

static bool
run_step(struct trial *trial, const char *name)
{
	static const struct port_conf *open_conf;
	const struct assumption *a = &assumptions[run->step % COUNT];
	bool direct = run->step / COUNT == DIRECT, passed;
	int64_t left_ms = ((int64_t)run->end - (int64_t)now_ns()) / 1000000;

	trial->longest_ms = RTE_MIN(run->seconds * 10 * SHARE_PERCENT, RTE_MAX(left_ms, 1000));
	trial->share_ms = RTE_MIN(trial->longest_ms, USUAL_SHARE_MS);
	alarm(HUNG_SECONDS + (2 * trial->longest_ms + 8 * run->subject->sa_ms) / 1000);
	if (a->ports != open_conf || a->kind != BOTH_DATAPATHS || direct != trial->direct)
		close_ports(trial);
	open_conf = a->ports;
	trial->direct = direct;
	trial->restriction = NULL;
	passed = (a->ports == NULL || trial->to >= 0 || open_ports(trial, a)) && a->try(trial) &&
		 (a->ports == NULL || ports_are_unharmed(trial));
	if (passed) {
		run->passed++;
		report(name, trial->restriction != NULL ? VERDICT_WARNING : VERDICT_OK,
		       trial->restriction, "%s", trial->finding);
	} else if (a->ports != NULL && sa_is_to_blame(trial)) {
		run->stopped = true;
	} else {
		if (trial->dead && a->kind == (direct ? TO_DIRECT : TO_VERBS))
			run->dead[run->step / COUNT] = true;
		record_failure(trial->finding);
	}
	return passed;
}

/* Where not one packet passes, each further trial would only wait for one. */
static bool
is_pointless(unsigned int step)
{
	const struct assumption *a = &assumptions[step % COUNT];

	if (step / COUNT == DIRECT)
		return run->dead[DIRECT] && a->ports != NULL;
	return run->dead[VERBS];
}

/* Moves on to the next step that is to be run. */
static bool
find_step(char name[NAME_LEN])
{
	for (; !run->stopped && run->step < NB_ROUNDS * COUNT; run->step++) {
		if (!name_step(run->step, run->subject->mlx5, name) ||
		    strstr(name, run->part) == NULL)
			continue;
		if (is_pointless(run->step))
			run->pointless++;
		else if (now_ns() > run->last_start)
			run->late++;
		else
			return true;
	}
	return false;
}

bool
self_test_is_over(void)
{
	char name[NAME_LEN];

	return !find_step(name);
}

void
self_test_continue(void)
{
	struct trial trial = {.subject = run->subject, .from = -1, .to = -1};
	char name[NAME_LEN];
	bool passed = true;
	int member;

	/* It stays in the broadcast group, so that the switches are not programmed anew each time.
	 */
	alarm(HUNG_SECONDS);
	member = port_probe(run->subject, NULL);
	while (passed && find_step(name)) {
		run->in_trial = true;
		passed = run_step(&trial, name);
		run->step++;
		run->in_trial = false;
	}
	close_ports(&trial);
	port_close(member);
}

void
self_test_interrupted(const char *how)
{
	char finding[160];

	if (run->in_trial) {
		snprintf(finding, sizeof(finding), "the check did not come to an end: %s", how);
		record_failure(finding);
		run->step++;
	} else if (!run->stopped) {
		run->stopped = true;
		report("self-test", VERDICT_PROBLEM, "see the kernel's log, and " BUG,
		       "a port could not be opened or closed: %s", how);
	}
	run->in_trial = false;
}

void
self_test_begin(const struct subject *subject, const char *part, unsigned int seconds)
{
	run = shared_zalloc(sizeof(*run));
	run->subject = subject;
	run->part = part;
	run->seconds = seconds;
	run->last_start = in_ms(seconds * 10 * (100 - RESERVE_PERCENT));
	run->end = in_ms(seconds * 1000);
	run->stopped = subject->limited;
	if (subject->limited)
		report("self-test", VERDICT_PROBLEM,
		       "use --ping with a full member, or --pkey with a partition of which the port is one",
		       "not run: a limited member cannot reach itself");
}

const char *
self_test_end(void)
{
	bool ran = run->passed > 0 || run->broken[VERBS] || run->broken[DIRECT];

	if (run->stopped)
		return NULL;
	if (run->late > 0)
		report("self-test", VERDICT_WARNING, "give a longer --time-limit",
		       "%u checks did not fit into %u s", run->late, run->seconds);
	else if (run->pointless > 0)
		report("self-test", VERDICT_WARNING, "run it again once packets pass",
		       "%u checks were left out, as no packet arrives", run->pointless);
	else if (!ran && !run->subject->mlx5)
		report("self-test", VERDICT_WARNING, "leave out the text after --self-test",
		       "nothing has passed, and checks of the direct datapath need an mlx5 adapter");
	if (run->passed == 0 ||
	    (run->broken[VERBS] && (run->broken[DIRECT] || !run->subject->mlx5)))
		return NULL;
	/* A datapath is a way out only if all of it was tried. */
	if (run->broken[VERBS] || run->broken[DIRECT])
		return run->part[0] != '\0' || run->late > 0 ? NULL
		       : run->broken[DIRECT]		     ? ",datapath=verbs"
							     : ",datapath=direct";
	return "";
}
