/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The public functions: a context's life, its calls and its counters. */

#include <errno.h>
#include <stdalign.h>
#include <sys/random.h>

#include <rte_errno.h>
#include <rte_log.h>
#include <rte_malloc.h>
#include <rte_mbuf_dyn.h>
#include <rte_random.h>

#include "gro.h"
#include "gro_avx2.h"

RTE_LOG_REGISTER_DEFAULT(ipoib_gro_logtype, NOTICE);

#define GRO_LOG_ERR(format, ...)                                                                   \
	rte_log(RTE_LOG_ERR, ipoib_gro_logtype, "ipoib_gro: " format "\n", ##__VA_ARGS__)

/* Most lookups then meet no other flow. */
#define BUCKETS_PER_FLOW 8
#define MIN_BUCKETS 256u

static const char *const reason_names[RTE_IPOIB_GRO_REASONS] = {
	[RTE_IPOIB_GRO_END_FLUSH] = "end_flush",
	[RTE_IPOIB_GRO_END_TIMEOUT] = "end_timeout",
	[RTE_IPOIB_GRO_END_TABLE_FULL] = "end_table_full",
	[RTE_IPOIB_GRO_END_MBUF_LIMIT] = "end_mbuf_limit",
	[RTE_IPOIB_GRO_END_SIZE_LIMIT] = "end_size_limit",
	[RTE_IPOIB_GRO_END_PUSH] = "end_push",
	[RTE_IPOIB_GRO_END_SHORTER] = "end_shorter",
	[RTE_IPOIB_GRO_END_LONGER] = "end_longer",
	[RTE_IPOIB_GRO_END_SEQUENCE] = "end_sequence",
	[RTE_IPOIB_GRO_END_LINK_HEADER] = "end_link_header",
	[RTE_IPOIB_GRO_END_IP_HEADER] = "end_ip_header",
	[RTE_IPOIB_GRO_END_IP_ID] = "end_ip_id",
	[RTE_IPOIB_GRO_END_TCP_HEADER] = "end_tcp_header",
	[RTE_IPOIB_GRO_END_UNMERGEABLE] = "end_unmergeable",
	[RTE_IPOIB_GRO_PASS_PROTOCOL] = "pass_protocol",
	[RTE_IPOIB_GRO_PASS_LENGTH] = "pass_length",
	[RTE_IPOIB_GRO_PASS_FRAGMENT] = "pass_fragment",
	[RTE_IPOIB_GRO_PASS_IP_OPTIONS] = "pass_ip_options",
	[RTE_IPOIB_GRO_PASS_NO_DATA] = "pass_no_data",
	[RTE_IPOIB_GRO_PASS_TCP_FLAGS] = "pass_tcp_flags",
	[RTE_IPOIB_GRO_PASS_CHECKSUM] = "pass_checksum",
	[RTE_IPOIB_GRO_PASS_MBUF] = "pass_mbuf",
	[RTE_IPOIB_GRO_PASS_LIMIT] = "pass_limit",
};

static const uint8_t link_lens[] = {
	[RTE_IPOIB_GRO_LINK_ETHER] = RTE_ETHER_HDR_LEN,
	[RTE_IPOIB_GRO_LINK_NATIVE] = IPOIB_LINK_LEN,
	[RTE_IPOIB_GRO_LINK_UD] = IPOIB_LINK_LEN,
	[RTE_IPOIB_GRO_LINK_IP] = 0,
};

static int
complete_conf(struct rte_ipoib_gro_conf *conf)
{
	if ((unsigned int)conf->link > RTE_IPOIB_GRO_LINK_IP) {
		GRO_LOG_ERR("link %d is unknown: use an RTE_IPOIB_GRO_LINK_* value", conf->link);
		return -EINVAL;
	}
	if (conf->flags & ~RTE_IPOIB_GRO_F_UDP) {
		GRO_LOG_ERR("flags %#x are unknown: use RTE_IPOIB_GRO_F_* values", conf->flags);
		return -EINVAL;
	}
	if (conf->max_flows > RTE_IPOIB_GRO_MAX_FLOWS) {
		GRO_LOG_ERR("max_flows %u is too large: use at most %u", conf->max_flows,
			    RTE_IPOIB_GRO_MAX_FLOWS);
		return -EINVAL;
	}
	if (conf->max_flows == 0)
		conf->max_flows = RTE_IPOIB_GRO_DEFAULT_FLOWS;
	if (conf->max_mbufs == 0)
		conf->max_mbufs = RTE_IPOIB_GRO_DEFAULT_MBUFS;
	if (conf->max_pkt_len == 0)
		conf->max_pkt_len = UINT32_MAX;
	if (conf->max_segs == 0)
		conf->max_segs = RTE_MBUF_MAX_NB_SEGS;
	return 0;
}

static int
register_source_field(void)
{
	static const struct rte_mbuf_dynfield field = {
		.name = "rte_ipoib_gro_dynfield_source",
		.size = sizeof(struct rte_ipoib_gro_source),
		.align = alignof(struct rte_ipoib_gro_source),
	};
	int offset = rte_mbuf_dynfield_register(&field);

	if (offset < 0)
		GRO_LOG_ERR("no mbuf field for the UD source (%s): register fewer dynamic fields",
			    rte_strerror(rte_errno));
	return offset < 0 ? -ENOMEM : offset;
}

static void
set_tcp_masks(struct rte_ipoib_gro *gro)
{
	for (size_t words = TCP_LEN / 4; words < RTE_DIM(gro->tcp_masks); words++) {
		memset(gro->tcp_masks[words], 0xff, 4 * words);
		memset(gro->tcp_masks[words] + TCP_AT(sent_seq), 0, sizeof(rte_be32_t));
		memset(gro->tcp_masks[words] + TCP_AT(cksum), 0, sizeof(rte_be16_t));
	}
}

/* Behind a GRH the LID may be any router's. */
static void
set_source_masks(struct rte_ipoib_gro *gro)
{
	static const struct rte_ipoib_gro_source masks[] = {
		[false] = {.qpn = 0xffffff,
			   .has_grh = 1,
			   .lid = UINT16_MAX,
			   .partition = UINT16_MAX},
		[true] = {.qpn = 0xffffff, .has_grh = 1, .partition = UINT16_MAX},
	};

	memcpy(gro->source_masks, masks, sizeof(masks));
}

/* rte_rand() is only the fallback, since an application may have seeded it with a constant. */
static void
choose_hash_key(struct rte_ipoib_gro *gro)
{
	bool filled = getrandom(gro->hash_key, sizeof(gro->hash_key), GRND_NONBLOCK) ==
		      sizeof(gro->hash_key);

	/* An odd factor loses no bits. */
	for (unsigned int i = 0; i < RTE_DIM(gro->hash_key); i++)
		gro->hash_key[i] = (filled ? gro->hash_key[i] : rte_rand()) | 1;
}

static struct rte_ipoib_gro *
allocate(const struct rte_ipoib_gro_conf *conf)
{
	size_t flows = conf->max_flows;
	size_t buckets = RTE_MAX(rte_align32pow2(flows * BUCKETS_PER_FLOW), MIN_BUCKETS);
	struct rte_ipoib_gro *gro;
	size_t flows_at = RTE_CACHE_LINE_ROUNDUP(sizeof(*gro) + buckets * sizeof(gro->buckets[0]));
	size_t size = flows_at + flows * (sizeof(gro->flows[0]) + sizeof(gro->spill[0]));

	gro = rte_zmalloc_socket("ipoib_gro", size, RTE_CACHE_LINE_SIZE, conf->socket_id);
	if (gro == NULL) {
		GRO_LOG_ERR("no %zu bytes on socket %d: lower max_flows, or give EAL more memory",
			    size, conf->socket_id);
		return NULL;
	}
	gro->flows = RTE_PTR_ADD(gro, flows_at);
	gro->spill = (void *)&gro->flows[flows];
	gro->bucket_mask = buckets - 1;
	gro->free = gro->flows;
	for (size_t i = 0; i + 1 < flows; i++)
		gro->flows[i].next = &gro->flows[i + 1];
	gro->runs = (struct gro_age){&gro->runs, &gro->runs};
	return gro;
}

struct rte_ipoib_gro *
rte_ipoib_gro_create(const struct rte_ipoib_gro_conf *conf)
{
	struct rte_ipoib_gro_conf full;
	struct rte_ipoib_gro *gro;
	int ret;

	if (conf == NULL) {
		GRO_LOG_ERR("conf is NULL: it must at least name the link");
		rte_errno = EINVAL;
		return NULL;
	}
	full = *conf;
	ret = complete_conf(&full);
	if (ret == 0 && full.link == RTE_IPOIB_GRO_LINK_UD)
		ret = register_source_field();
	gro = ret < 0 ? NULL : allocate(&full);
	if (gro == NULL) {
		rte_errno = ret < 0 ? -ret : ENOMEM;
		return NULL;
	}
	gro->conf = full;
	gro->source_offset = ret;
	if (full.link == RTE_IPOIB_GRO_LINK_UD)
		set_source_masks(gro);
	gro->mbuf_room = full.max_mbufs;
	gro->link_len = link_lens[full.link];
	if (full.max_segs > 1) {
		gro->fast_max_len[false] = gro_max_len(
			gro, (struct gro_layout){.l2_len = gro->link_len, .l3_len = IPV4_LEN});
		gro->fast_max_len[true] = gro_max_len(
			gro, (struct gro_layout){.l2_len = gro->link_len, .l3_len = IPV6_LEN});
	}
	set_tcp_masks(gro);
	choose_hash_key(gro);
#ifdef RTE_ARCH_X86
	gro->avx2 = ipoib_gro_avx2_usable();
#endif
	return gro;
}

void
rte_ipoib_gro_free(struct rte_ipoib_gro *gro)
{
	struct rte_mbuf *m;

	if (gro == NULL)
		return;
	while (rte_ipoib_gro_flush(gro, &m, 1) != 0)
		rte_pktmbuf_free(m);
	rte_free(gro);
}

static inline uint32_t
take_fast(struct rte_ipoib_gro *gro, struct rte_mbuf *const *pkts, uint32_t n)
{
#ifdef RTE_ARCH_X86
	if (gro->avx2)
		return ipoib_gro_fast_avx2(gro, pkts, n);
#endif
	return ipoib_gro_fast_portable(gro, pkts, n);
}

static uint32_t
take(struct rte_ipoib_gro *gro, struct rte_mbuf *const *pkts, uint16_t n, struct rte_mbuf **out)
{
	gro->packets_in += n;
	gro->out = out;
	for (struct rte_mbuf *const *end = pkts + n; pkts < end; pkts++) {
		uint32_t taken = take_fast(gro, pkts, RTE_MIN(end - pkts, gro->mbuf_room));

		gro->mbuf_room -= taken;
		pkts += taken;
		if (pkts == end)
			break;
		ipoib_gro_merge(gro, *pkts);
	}
	return gro->out - out;
}

static __rte_always_inline struct rte_mbuf *
close_oldest(struct rte_ipoib_gro *gro)
{
	struct gro_flow *f = gro_oldest(gro);

	if (likely(!f->layout.udp && !f->layout.spilled)) {
		if (f->layout.l3_len == IPV4_LEN)
			return gro_close(gro, f, IPV4_LEN, false, true);
		if (f->layout.l3_len == IPV6_LEN)
			return gro_close(gro, f, IPV6_LEN, false, true);
	}
	return ipoib_gro_close(gro, f);
}

/* Ends up to max runs that opened no later than the deadline. Those in place only end. */
static __rte_always_inline uint32_t
end_runs(struct rte_ipoib_gro *gro, bool in_place, struct rte_mbuf **out, uint32_t max,
	 uint64_t deadline, enum rte_ipoib_gro_reason reason)
{
	uint32_t n;

	max = RTE_MIN(max, gro->held_flows);
	for (n = 0; n < max && gro_oldest(gro)->opened <= deadline; n++) {
		struct rte_mbuf *m = close_oldest(gro);

		if (!in_place)
			out[n] = m;
	}
	gro->held_flows -= n;
	gro->reasons[reason] += n;
	return n;
}

uint16_t
rte_ipoib_gro_burst(struct rte_ipoib_gro *gro, struct rte_mbuf **pkts, uint16_t nb_pkts)
{
	if (unlikely(gro->held_flows != 0))
		return nb_pkts;
	gro->in_place = true;
	nb_pkts = take(gro, pkts, nb_pkts, pkts);
	end_runs(gro, true, NULL, UINT32_MAX, UINT64_MAX, RTE_IPOIB_GRO_END_FLUSH);
	return nb_pkts;
}

uint32_t
rte_ipoib_gro_push(struct rte_ipoib_gro *gro, struct rte_mbuf *const *pkts, uint16_t nb_pkts,
		   struct rte_mbuf **out, uint64_t now)
{
	gro->in_place = false;
	gro->now = now;
	return take(gro, pkts, nb_pkts, out);
}

uint32_t
rte_ipoib_gro_expire(struct rte_ipoib_gro *gro, struct rte_mbuf **out, uint32_t max, uint64_t now)
{
	if (gro->held_flows == 0 || now < gro->conf.timeout)
		return 0;
	return end_runs(gro, false, out, max, now - gro->conf.timeout, RTE_IPOIB_GRO_END_TIMEOUT);
}

uint32_t
rte_ipoib_gro_flush(struct rte_ipoib_gro *gro, struct rte_mbuf **out, uint32_t max)
{
	return end_runs(gro, false, out, max, UINT64_MAX, RTE_IPOIB_GRO_END_FLUSH);
}

struct rte_ipoib_gro_source *
rte_ipoib_gro_source_get(const struct rte_ipoib_gro *gro, struct rte_mbuf *m)
{
	if (gro->conf.link != RTE_IPOIB_GRO_LINK_UD)
		return NULL;
	return RTE_MBUF_DYNFIELD(m, gro->source_offset, struct rte_ipoib_gro_source *);
}

void
rte_ipoib_gro_stats_get(const struct rte_ipoib_gro *gro, struct rte_ipoib_gro_stats *stats)
{
	*stats = (struct rte_ipoib_gro_stats){
		.packets_in = gro->packets_in,
		.merged = gro->merged,
		.held_flows = gro->held_flows,
		.held_mbufs = gro->conf.max_mbufs - gro->mbuf_room,
	};
	for (unsigned int i = 0; i < RTE_IPOIB_GRO_REASONS; i++) {
		stats->reasons[i] = gro->reasons[i];
		stats->packets_out += stats->reasons[i];
	}
}

void
rte_ipoib_gro_stats_reset(struct rte_ipoib_gro *gro)
{
	gro->packets_in = 0;
	gro->merged = 0;
	memset(gro->reasons, 0, sizeof(gro->reasons));
}

const char *
rte_ipoib_gro_reason_name(enum rte_ipoib_gro_reason reason)
{
	return (unsigned int)reason < RTE_IPOIB_GRO_REASONS ? reason_names[reason] : NULL;
}
