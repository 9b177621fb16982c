/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The traffic behind scenario.h. A roll of 0 is always the uneventful choice. */

#include "scenario.h"
#include "gro.h"

#define FLOWS 6
#define PACKETS 200

#define PICK(dice, ...)                                                                            \
	((const uint32_t[]){__VA_ARGS__})[roll(dice, RTE_DIM(((const uint32_t[]){__VA_ARGS__})))]

/* Returns a number below n, which is at most 256. */
static uint32_t
roll(struct dice *dice, uint32_t n)
{
	if (dice->bytes == NULL) {
		dice->seed = dice->seed * 6364136223846793005u + 1442695040888963407u;
		return (dice->seed >> 33) % n;
	}
	if (dice->left == 0)
		return 0;
	dice->left--;
	return *dice->bytes++ % n;
}

static void
choose_conf(struct dice *dice, struct rte_ipoib_gro_conf *conf)
{
	*conf = (struct rte_ipoib_gro_conf){.socket_id = SOCKET_ID_ANY, .timeout = 4};
	conf->link = roll(dice, RTE_IPOIB_GRO_LINK_IP + 1);
	conf->flags = PICK(dice, RTE_IPOIB_GRO_F_UDP, 0);
	conf->max_flows = PICK(dice, 0, 0, 0, 1, 2, 4);
	conf->max_mbufs = PICK(dice, 0, 0, 0, 0, 1, 3, 12);
	conf->max_pkt_len = PICK(dice, 0, 0, 0, 0, 200, 3000, 9000);
	conf->max_segs = PICK(dice, 0, 0, 0, 0, 0, 1, 2, 5);
}

/* Flows differ from the one before in one respect, so that only that can keep them apart. */
static void
choose_neighbour(struct dice *dice, struct segment *s)
{
	switch (roll(dice, 14)) {
	case 0:
		s->src_port++;
		break;
	case 1:
		s->host++;
		break;
	case 2:
		s->port++;
		break;
	case 3:
		s->sender++;
		break;
	case 4:
		s->subnet++;
		break;
	case 5:
		s->source.qpn++;
		break;
	case 6:
		s->source.lid++;
		break;
	case 7:
		s->source.partition--;
		break;
	case 8:
		s->source.has_grh ^= 1;
		break;
	case 9:
		s->tags = (s->tags + 1) % 3;
		break;
	case 10:
		s->ol_flags ^= RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
		break;
	case 11:
		s->tci++;
		break;
	case 12:
		s->ipv6 ^= 1;
		break;
	default:
		s->protocol ^= IPPROTO_TCP ^ IPPROTO_UDP;
		break;
	}
}

static void
choose_flows(struct dice *dice, enum rte_ipoib_gro_link link, struct segment *flows)
{
	struct segment s = segment_default;

	s.link = link;
	s.ipv6 = roll(dice, 2);
	s.source.has_grh = roll(dice, 2);
	s.len = PICK(dice, 100, 100, 536, 1400, 1, 2, 13, 101, 2100, 9000);
	s.option_words = PICK(dice, 3, 3, 3, 0, 0, 1, 2, 4, 10);
	s.fragment = PICK(dice, RTE_IPV4_HDR_DF_FLAG, 0);
	s.seq = -roll(dice, 256) * 50;
	s.id = -roll(dice, 64);
	for (unsigned int i = 0; i < FLOWS; i++) {
		flows[i] = s;
		choose_neighbour(dice, &s);
	}
}

/* Something that happens to a flow from now on. */
static void
change_flow(struct dice *dice, struct segment *flow)
{
	switch (roll(dice, 12)) {
	case 0:
		flow->seq += flow->len, flow->id++;
		break; /* loss */
	case 1:
		flow->seq -= flow->len, flow->id--;
		break; /* duplicate */
	case 2:
		flow->ack++;
		break;
	case 3:
		flow->window++;
		break;
	case 4:
		flow->option_value++;
		break;
	case 5:
		flow->ttl--;
		break;
	case 6:
		flow->label++;
		break;
	case 7:
		flow->id += 7;
		break;
	case 8:
		flow->receiver++;
		break;
	case 9:
		flow->tci ^= 0x2000;
		break; /* the priority */
	case 10:
		flow->ip_options = flow->ipv6 && !flow->ip_options;
		/* The trial could not tell the ends of a route in a fuzzer's bytes. */
		if (flow->ipv6 && dice->bytes == NULL)
			flow->route = roll(dice, ROUTE_UNKNOWN_TYPE + 1);
		break;
	default:
		flow->flags ^= RTE_TCP_ECE_FLAG;
		break;
	}
}

/* Something that happens to one packet. */
static void
change_packet(struct dice *dice, struct segment *s)
{
	switch (roll(dice, 16)) {
	case 0:
		s->flags |= RTE_TCP_PSH_FLAG;
		break;
	case 1:
		s->flags ^= 1 << roll(dice, 8);
		break;
	case 2:
		s->tos = 3;
		break; /* congestion experienced */
	case 3:
		s->len = s->len * roll(dice, 256) / 256;
		break;
	case 4:
		s->len += 1 + roll(dice, 4);
		break;
	case 5:
		s->len = 0;
		break;
	case 6:
		s->option_words = roll(dice, 11);
		break;
	case 7:
		s->ip_options = s->ipv6 ? PICK(dice, 1, 2, 30) : 1;
		break;
	case 8:
		s->ip_option_value++;
		break;
	case 9:
		s->fragment = PICK(dice, RTE_IPV4_HDR_MF_FLAG, 100, 0);
		break;
	case 10:
		s->bad_payload = s->len > 0;
		break;
	case 11:
		s->bad_ip_checksum = !s->ipv6;
		break;
	case 12:
		s->no_udp_checksum = true;
		break;
	case 13:
		s->excess = (int32_t)roll(dice, 128) - 120;
		break;
	case 14:
		s->ol_flags |= RTE_MBUF_F_RX_LRO;
		break;
	default:
		s->protocol = IPPROTO_ICMP;
		break;
	}
}

static void
next_packet(struct dice *dice, struct segment *flow, bool fixed_id, enum way way, struct segment *s)
{
	if (roll(dice, 16) == 15)
		change_flow(dice, flow);
	*s = *flow;
	s->junk = roll(dice, 256);
	while (roll(dice, 10) == 9)
		change_packet(dice, s);
	if (roll(dice, 10) == 9)
		for (unsigned int i = 0; i < RTE_DIM(s->splits); i++)
			s->splits[i] = roll(dice, 128);
	if (way == WAY_VOUCHED || (way == WAY_MIXED && (s->junk & 1)))
		s->ol_flags |= s->bad_ip_checksum ? RTE_MBUF_F_RX_IP_CKSUM_BAD
						  : RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	if (way == WAY_VOUCHED || (way == WAY_MIXED && (s->junk & 2)))
		s->ol_flags |=
			s->bad_payload ? RTE_MBUF_F_RX_L4_CKSUM_BAD : RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	flow->seq += s->len;
	flow->id += !fixed_id;
}

static void
add_overwritten(struct dice *dice, const struct segment *s)
{
	static struct frame frame;

	segment_to_frame(s, &frame);
	do {
		uint32_t at = roll(dice, 256);

		frame.bytes[at] = roll(dice, 256);
	} while (roll(dice, 4) != 0);
	trial_add_frame(&frame, s);
}

static void
add_packet(struct dice *dice, const struct segment *s, int flow)
{
	bool shows_flow = !(s->fragment & RTE_IPV4_HDR_OFFSET_MASK) &&
			  s->protocol != IPPROTO_ICMP && s->excess + (int32_t)s->len >= -4;
	struct rte_mbuf *m;

	if (dice->bytes != NULL && roll(dice, 4) == 3) {
		add_overwritten(dice, s);
		return;
	}
	m = trial_add(s, shows_flow ? flow : TRIAL_NO_FLOW);
	if (roll(dice, 128) == 127)
		trial_share(rte_pktmbuf_lastseg(m));
}

static void
deliver(struct dice *dice, bool hold, uint64_t now)
{
	if (!hold) {
		trial_burst();
		return;
	}
	trial_push(now);
	trial_expire(roll(dice, 4), now);
	if (roll(dice, 16) == 15)
		trial_flush(roll(dice, 4));
}

int
scenario_run(struct dice dice, enum way way, struct rte_ipoib_gro_stats *stats)
{
	bool hold = roll(&dice, 2), fixed_id = roll(&dice, 4) == 3;
	uint32_t burst = PICK(&dice, 32, 8, 2, 200), flow = 0;
	struct segment flows[FLOWS], s[2];
	struct rte_ipoib_gro_conf conf;
	struct rte_ipoib_gro *gro;
	uint64_t now = 0;

	choose_conf(&dice, &conf);
	choose_flows(&dice, conf.link, flows);
	gro = trial_begin(&conf);
	if (way == WAY_GENERAL)
		memset(gro->fast_max_len, 0, sizeof(gro->fast_max_len));
	for (uint32_t n = 0; n < PACKETS && (dice.bytes == NULL || dice.left > 0); n++) {
		if (roll(&dice, 3) == 2)
			flow = roll(&dice, FLOWS);
		next_packet(&dice, &flows[flow], fixed_id, way, &s[0]);
		if (roll(&dice, 64) == 63) { /* reordering */
			next_packet(&dice, &flows[flow], fixed_id, way, &s[1]);
			add_packet(&dice, &s[1], flow);
			n++;
		}
		add_packet(&dice, &s[0], flow);
		if (roll(&dice, burst) == burst - 1)
			deliver(&dice, hold, now++);
	}
	deliver(&dice, hold, now);
	return trial_end(stats);
}
