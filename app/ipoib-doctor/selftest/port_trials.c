/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The trials that go through the driver, by its public interface. */

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>

#include <rte_ethdev.h>
#include <rte_interrupts.h>
#include <rte_ip.h>
#include <rte_pmd_ipoib.h>
#include <rte_random.h>

#include "selftest/bare.h"

/* In a frame of 64 bytes, CRC included. */
#define SMALL_PACKET 46
#define LARGEST_INLINE (950 - RTE_ETHER_HDR_LEN)
#define IPOIB_HEADER 4
#define WRAP_16 (1u << 16)
#define WRAP_24 (1u << 24)
#define ROUND_TRIPS 2000
/* Far longer than the loopback takes. It bounds a wait for something that must not come. */
#define QUIET_MS 50

static bool
mixed_packets_pass(struct trial *trial, uint32_t count)
{
	return stream_run(trial, &(struct stream){.count = count,
						  .min_len = MIN_PACKET,
						  .max_len = trial->mtu,
						  .shuffled = true});
}

bool
try_lengths(struct trial *trial)
{
	struct stream s = {.min_len = MIN_PACKET, .max_len = trial->mtu};

	s.count = s.max_len - s.min_len + 1;
	return stream_run(trial, &s) &&
	       PASS(trial, "packets of every length from %u to %u bytes arrive unchanged",
		    s.min_len, s.max_len);
}

bool
try_segments(struct trial *trial)
{
	struct stream s = {.count = 4096,
			   .min_len = trial->mtu / 2,
			   .max_len = trial->mtu,
			   .shuffled = true,
			   .max_segments = 8};

	return stream_run(trial, &s) && PASS(trial, "chains of 1 to 8 mbufs arrive unchanged");
}

bool
try_inline(struct trial *trial)
{
	struct stream s = {.min_len = MIN_PACKET,
			   .max_len = RTE_MIN(LARGEST_INLINE + 8, trial->mtu)};

	/* Enough to pass the end of a short ring in many ways. */
	s.count = 8 * (s.max_len - s.min_len + 1);
	return stream_run(trial, &s) &&
	       PASS(trial,
		    "with inline=950, %u packets arrive unchanged, of which %" PRIu64
		    " were inlined",
		    s.count, port_xstat(trial->from, "tx_inlined"));
}

static double
per_second(const struct stream *s)
{
	return s->passed * 1e9 / RTE_MAX(s->ns, UINT64_C(1));
}

bool
try_wraps(struct trial *trial)
{
	struct stream s = {.count = 2 * WRAP_16 + 1024,
			   .ms = trial->longest_ms,
			   .min_len = SMALL_PACKET,
			   .max_len = SMALL_PACKET,
			   .threads = 1};
	uint64_t passed;

	if (!stream_run(trial, &s))
		return false;
	passed = s.passed;
	/* The long run is begun only if it can be ended. */
	if ((WRAP_24 + passed) * 1e3 / per_second(&s) < trial->longest_ms) {
		s.count = WRAP_24;
		s.ms -= s.ns / 1000000;
		if (!stream_run(trial, &s))
			return false;
		passed += s.passed;
	}
	if (passed > WRAP_24 + 1024)
		return PASS(trial,
			    "%" PRIu64 " packets wrap the rings and their 16- and 24-bit counters",
			    passed);
	trial->restriction = "give a longer --time-limit, of which this check gets a fifth";
	return PASS(trial,
		    "%" PRIu64
		    " packets %s wrap the 16-bit counters; the 24-bit ones would take %.0f s",
		    passed, passed > WRAP_16 + 1024 ? "only" : "do not even",
		    WRAP_24 / per_second(&s));
}

bool
try_barriers(struct trial *trial)
{
	struct stream s = {.ms = trial->share_ms / 5,
			   .min_len = MIN_PACKET,
			   .max_len = trial->mtu,
			   .shuffled = true,
			   .threads = 1};

	return stream_run(trial, &s) &&
	       PASS(trial,
		    "%" PRIu64 " packets in full bursts between two threads are whole and in order",
		    s.passed);
}

bool
try_queues(struct trial *trial)
{
	struct stream s = {.count = 1000,
			   .min_len = MIN_PACKET,
			   .max_len = 300,
			   .shuffled = true,
			   .queues = 20,
			   .threads = 2};

	return stream_run(trial, &s) &&
	       PASS(trial, "two threads send on %u QPs, which share doorbell registers", s.queues);
}

bool
try_cqe_128(struct trial *trial)
{
	return mixed_packets_pass(trial, 10000) &&
	       PASS(trial, "packets arrive unchanged under MLX5_CQE_SIZE=128");
}

/* Waits until the adapter has read all that was sent by pointer. */
static bool
is_all_sent(struct trial *trial)
{
	uint64_t deadline = in_ms(PATIENCE_MS);
	struct rte_eth_txq_info info = {0};
	unsigned int polls = 0;

	rte_eth_tx_queue_info_get(trial->from, 0, &info);
	for (uint16_t offset = 0; offset < info.nb_desc;) {
		if (rte_eth_tx_descriptor_status(trial->from, 0, offset) != RTE_ETH_TX_DESC_FULL) {
			offset++;
			continue;
		}
		if (now_ns() > deadline)
			return false;
		rte_eth_tx_done_cleanup(trial->from, 0, 0);
		relax(&polls);
		offset = 0;
	}
	return true;
}

/* Sends as many packets as the ring has descriptors, and so many more, before it is polled. */
static bool
flood(struct trial *trial, unsigned int excess, unsigned int *size)
{
	struct rte_eth_rxq_info info = {0};
	unsigned int frames = 0;
	const uint16_t len = 400;
	uint64_t deadline;
	int64_t due = 0;

	if (!mixed_packets_pass(trial, 1))
		return false;
	/* A burst may leave a few buffers for the next to post, but a start posts them all. */
	if (rte_eth_dev_stop(trial->to) != 0 || rte_eth_dev_start(trial->to) != 0 ||
	    !port_wait_link(trial->subject, trial->to) ||
	    rte_eth_rx_queue_info_get(trial->to, 0, &info) != 0)
		return FAIL(trial, "the port does not start again: %s", port_last_message());
	*size = info.nb_desc;
	if (!stream_send(trial->from, &trial->to_mac, 0, *size + excess, len) ||
	    !is_all_sent(trial))
		return FAIL(trial, "sends to a full ring do not complete");
	usleep(QUIET_MS * 1000);
	/* Other hosts' broadcasts take their share, and the last packets may yet find a buffer. */
	deadline = in_ms(PATIENCE_MS);
	for (unsigned int polls = 0; now_ns() < deadline;) {
		struct rte_mbuf *m;
		int64_t number;
		bool right;

		if (rte_eth_rx_burst(trial->to, 0, &m, 1) == 0) {
			relax(&polls);
			continue;
		}
		number = stream_number(m);
		right = number < 0 || ((frames < *size ? number == due : number >= due) &&
				       stream_is_intact(m, len));
		rte_pktmbuf_free(m);
		if (!right)
			return FAIL(trial,
				    "packet %" PRId64 " in a full ring is changed or out of order",
				    due);
		due = number < 0 ? due : number + 1;
		if (++frames >= *size)
			deadline = in_ms(QUIET_MS);
	}
	return frames >= *size ||
	       FAIL(trial, "a ring of %u that was not polled holds %u packets", *size, frames);
}

bool
try_full_ring(struct trial *trial)
{
	unsigned int size = 0;

	return flood(trial, 0, &size) && mixed_packets_pass(trial, 1000) &&
	       PASS(trial, "a ring of %u that is not polled fills to its last entry", size);
}

bool
try_empty_ring(struct trial *trial)
{
	unsigned int size = 0;

	return flood(trial, 500, &size) && mixed_packets_pass(trial, 2 * size) &&
	       PASS(trial, "a ring without buffers only drops, and works again once it has some");
}

static uint32_t
qpn_of(const uint8_t bytes[3])
{
	return bytes[0] << 16 | bytes[1] << 8 | bytes[2];
}

static bool
aim_at_port(struct bare *bare, bool grh)
{
	struct rte_pmd_ipoib_info info = {0};

	rte_pmd_ipoib_info_get(bare->trial->to, &info);
	return bare_aim(bare, qpn_of(info.addr.qpn), grh);
}

/* Sends a datagram that holds a packet of a stream. */
static bool
send_datagram(struct bare *bare, uint16_t ip_len)
{
	uint8_t *data = bare->memory->scratch;
	struct message m = {.data = data, .len = IPOIB_HEADER + ip_len, .pointers = 1};
	struct completion c;

	memcpy(data, &(rte_be32_t){RTE_BE32(RTE_ETHER_TYPE_IPV4 << 16)}, IPOIB_HEADER);
	stream_packet(data + IPOIB_HEADER, ip_len, ip_len);
	return bare_send(bare, &m, 1) &&
	       ((bare_sent(bare, &c, PATIENCE_MS) && c.status == COMPLETED) ||
		FAIL(bare->trial, "a datagram of %u bytes cannot be sent", m.len));
}

static bool
sender_is_named(struct bare *bare, bool grh)
{
	const char *with = grh ? "with" : "without";
	const struct subject *subject = bare->trial->subject;
	union ibv_gid sgid = subject->gid;
	struct rte_pmd_ipoib_hdr header;
	struct rte_mbuf *m;

	if (!aim_at_port(bare, grh) || !send_datagram(bare, 100))
		return false;
	m = stream_receive(bare->trial->to, sizeof(header), PATIENCE_MS);
	if (m == NULL)
		return FAIL(bare->trial, "a datagram %s a GRH does not arrive", with);
	memcpy(&header, rte_pktmbuf_mtod(m, void *), sizeof(header));
	rte_pktmbuf_free(m);
	/* Without a GRH, a new sender's GID is a placeholder that ends with its LID. */
	if (!grh)
		sgid = (union ibv_gid){.global.interface_id = htobe64(subject->attr.lid)};
	if (qpn_of(header.qpn) != bare->from.qp->qp_num)
		return FAIL(bare->trial, "a datagram from QP %#x seems to come from QP %#x",
			    bare->from.qp->qp_num, qpn_of(header.qpn));
	return (memcmp(header.sgid, &sgid, sizeof(sgid)) == 0 &&
		memcmp(header.dgid, &subject->gid, sizeof(sgid)) == 0) ||
	       FAIL(bare->trial, "a datagram %s a GRH seems to have another %s", with,
		    grh ? "GID" : "source LID, or a GRH");
}

static bool
named_without_grh(struct bare *bare)
{
	return sender_is_named(bare, false);
}

static bool
named_with_grh(struct bare *bare)
{
	return sender_is_named(bare, true);
}

bool
try_addresses(struct trial *trial)
{
	bool always = trial->subject->attr.flags & IBV_QPF_GRH_REQUIRED;

	return (always || bare_with(trial, (struct bare_conf){0}, named_without_grh)) &&
	       bare_with(trial, (struct bare_conf){0}, named_with_grh) &&
	       PASS(trial,
		    always ? "a completion names the source QPN, and the GRH its GIDs"
			   : "a completion names the source LID and QPN, and tells whether there is a GRH");
}

/* A packet of a stream, sent to a group. */
static bool
send_to_group(int port, const uint8_t group[4])
{
	const uint16_t len = 200;
	struct rte_mbuf *m = rte_pktmbuf_alloc(port_pool(false));
	struct rte_ether_hdr *ether;
	struct rte_ipv4_hdr *ip;

	if (m == NULL)
		return false;
	ether = (void *)rte_pktmbuf_append(m, sizeof(*ether) + len);
	ip = (void *)(ether + 1);
	ether->dst_addr =
		(struct rte_ether_addr){{1, 0, 0x5e, group[1] & 0x7f, group[2], group[3]}};
	rte_eth_macaddr_get(port, &ether->src_addr);
	ether->ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV4);
	stream_packet((uint8_t *)ip, len, 0);
	set_ipv4_header(ip, len, IPPROTO_UDP, &(rte_be32_t){ip->src_addr}, group);
	if (rte_eth_tx_burst(port, 0, &m, 1) == 1)
		return true;
	rte_pktmbuf_free(m);
	return false;
}

static bool
receives(int port, unsigned int wait_ms)
{
	struct rte_mbuf *m = stream_receive(port, RTE_ETHER_HDR_LEN, wait_ms);

	rte_pktmbuf_free(m);
	return m != NULL;
}

static bool
group_is_heard(struct trial *trial, const uint8_t group[4])
{
	uint64_t deadline = in_ms(PATIENCE_MS + 3 * trial->subject->sa_ms);
	bool heard = false, echo;

	while (rte_pmd_ipoib_group_joined(trial->from, AF_INET, group) != 1 ||
	       rte_pmd_ipoib_group_joined(trial->to, AF_INET, group) != 1) {
		if (now_ns() > deadline) {
			trial->restriction = "give the subnet manager more multicast groups";
			return PASS(trial, "not tried, as no group can be joined: %s",
				    port_last_message());
		}
		usleep(1000);
	}
	/* The SA may answer before the switches know the group. */
	for (deadline = in_ms(PATIENCE_MS); !heard && now_ns() < deadline;)
		heard = send_to_group(trial->from, group) && receives(trial->to, PATIENCE_MS / 10);
	echo = receives(trial->from, QUIET_MS);
	while (receives(trial->to, QUIET_MS))
		;
	if (!heard || echo)
		return FAIL(trial, "a multicast packet %s",
			    heard ? "comes back to its sender" : "does not reach a second port");
	return PASS(trial, "a multicast packet reaches a second port, and not its sender");
}

bool
try_multicast(struct trial *trial)
{
	/* One of eight million in the part of 239.0.0.0/8 that RFC 2365 leaves unassigned. */
	const uint8_t group[4] = {239, 1 + rte_rand_max(127), rte_rand(), rte_rand()};
	bool passed;

	rte_pmd_ipoib_group_join(trial->from, AF_INET, group);
	rte_pmd_ipoib_group_join(trial->to, AF_INET, group);
	passed = group_is_heard(trial, group);
	rte_pmd_ipoib_group_leave(trial->from, AF_INET, group);
	rte_pmd_ipoib_group_leave(trial->to, AF_INET, group);
	return passed;
}

static bool
oversize_is_dropped(struct bare *bare)
{
	struct trial *trial = bare->trial;
	unsigned int longest = (128u << trial->subject->attr.active_mtu) - IPOIB_HEADER, count = 0;

	if (!aim_at_port(bare, false))
		return false;
	/* Every length around the end of a default mbuf. */
	for (unsigned int len = trial->mtu + 1; len <= longest;) {
		if (!send_datagram(bare, len))
			return false;
		count++;
		len += len == longest || (len > 1950 && len < 2120) ? 1
								    : RTE_MIN(31u, longest - len);
	}
	if (!send_datagram(bare, trial->mtu))
		return false;
	if (!receives(trial->to, PATIENCE_MS))
		return FAIL(trial, "no packet arrives after oversize datagrams");
	if (port_xstat(trial->to, "rx_drop_oversize") < count)
		return FAIL(trial, "%" PRIu64 " of %u oversize datagrams are counted",
			    port_xstat(trial->to, "rx_drop_oversize"), count);
	return PASS(trial,
		    "%u datagrams of up to %u bytes are dropped and counted, and harm nothing",
		    count, longest + IPOIB_HEADER);
}

bool
try_oversize(struct trial *trial)
{
	return bare_with(trial, (struct bare_conf){0}, oversize_is_dropped);
}

bool
try_restart(struct trial *trial)
{
	for (unsigned int round = 0; round < 4; round++) {
		int port = round % 2 ? trial->from : trial->to;

		if (!mixed_packets_pass(trial, 300 + round))
			return false;
		if (rte_eth_dev_stop(port) != 0 || rte_eth_dev_start(port) != 0 ||
		    !port_wait_link(trial->subject, port))
			return FAIL(trial, "the port does not start again: %s",
				    port_last_message());
	}
	return mixed_packets_pass(trial, 3000) &&
	       PASS(trial, "a port keeps its address through a stop and a start");
}

bool
try_arming(struct trial *trial)
{
	const unsigned int rounds = 40;
	struct rte_epoll_event event;

	if (!mixed_packets_pass(trial, 1))
		return false;
	if (rte_eth_dev_rx_intr_ctl_q(trial->to, 0, RTE_EPOLL_PER_THREAD, RTE_INTR_EVENT_ADD,
				      NULL) != 0)
		return FAIL(trial, "the queue's interrupt cannot be waited for");
	for (unsigned int round = 0; round < rounds; round++) {
		bool woken = rte_eth_dev_rx_intr_enable(trial->to, 0) == 0 &&
			     stream_send(trial->from, &trial->to_mac, round, 1, SMALL_PACKET) &&
			     rte_epoll_wait(RTE_EPOLL_PER_THREAD, &event, 1, PATIENCE_MS) == 1;

		rte_eth_dev_rx_intr_disable(trial->to, 0);
		if (!woken || !receives(trial->to, PATIENCE_MS))
			return FAIL(trial, "packet %u does not wake a sleeping queue", round);
	}
	return PASS(trial, "%u packets each wake a sleeping queue", rounds);
}

bool
try_speed(struct trial *trial)
{
	struct stream small = {.ms = trial->share_ms / 20,
			       .min_len = SMALL_PACKET,
			       .max_len = SMALL_PACKET,
			       .threads = 1};
	uint64_t ns[ROUND_TRIPS], end = 0;
	unsigned int count = 0;

	if (!stream_run(trial, &small))
		return false;
	/* The first one waits for the way back to be found. */
	for (; count < ROUND_TRIPS && (count < 10 || now_ns() < end); count++) {
		uint64_t start = now_ns();

		if (!stream_send(trial->from, &trial->to_mac, count, 1, SMALL_PACKET) ||
		    !receives(trial->to, PATIENCE_MS) ||
		    !stream_send(trial->to, &trial->from_mac, count, 1, SMALL_PACKET) ||
		    !receives(trial->from, PATIENCE_MS + 3 * trial->subject->sa_ms))
			return FAIL(trial, "round trip %u does not come to an end", count);
		ns[count] = now_ns() - start;
		end = end ?: in_ms(small.ms / 2);
	}
	return PASS(
		trial,
		"%.2f million 64-byte packets a second, each made and checked; a round trip takes %.1f us",
		per_second(&small) / 1e6, median_us(ns, count));
}
