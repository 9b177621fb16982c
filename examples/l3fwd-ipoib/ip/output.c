/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Sends what takes more than a new link header. Any lcore. */

#include <errno.h>

#include <rte_ip_frag.h>

#include "ip/icmp.h"
#include "ip/output.h"
#include "ip/solicit.h"
#include "port/exchange.h"
#include "table/address.h"
#include "table/route.h"

#define MAX_FRAGMENTS 384     /* the largest packet, with options, on the narrowest link */
#define TIMEOUTS_PER_TICK 256 /* in each state; paces the probes of a whole table */

/* What became of a packet. One that was refused is still the caller's. */
struct outcome {
	enum counter refusal;
	uint16_t mtu; /* for DROP_TOO_BIG */
};

#define CONSUMED ((struct outcome){.refusal = FORWARDED})
#define REFUSED(reason) ((struct outcome){.refusal = (reason)})

static void
fragment(struct worker *w, const struct neigh *n, struct rte_mbuf *m, uint16_t mtu)
{
	struct rte_mbuf *pieces[MAX_FRAGMENTS];
	int count = rte_ipv4_fragment_packet(m, pieces, RTE_DIM(pieces), mtu, own_pool, own_pool);

	if (count < 0)
		return drop(w, m, count == -ENOMEM ? DROP_NO_MBUF : DROP_TOO_BIG);
	rte_pktmbuf_free(m);
	w->counters[FRAGMENTED]++;
	for (int i = 0; i < count; i++) {
		struct rte_ipv4_hdr *ip = rte_pktmbuf_mtod(pieces[i], struct rte_ipv4_hdr *);

		ip->hdr_checksum = rte_ipv4_cksum(ip);
		link_output(w, &ifaces[n->iface], pieces[i], &n->headers[0]);
	}
}

static struct outcome
transmit(struct worker *w, struct neigh *n, struct rte_mbuf *m, uint16_t route_mtu)
{
	uint16_t mtu = route_mtu != 0 ? RTE_MIN(route_mtu, neigh_mtu(n)) : neigh_mtu(n);
	struct rte_ipv4_hdr *ip = rte_pktmbuf_mtod(m, void *);
	bool ipv4 = ip_version(ip) == 4, narrow = !ipv4 && mtu < IP6_MIN_MTU;

	neigh_use(n);
	/* Until its link is seen up, an IPoIB port's MTU is a guess that hosts must not learn. */
	if ((m->pkt_len > mtu || narrow) && ports[n->port].ipoib && !ports[n->port].up)
		return REFUSED(DROP_TX);
	if (narrow)
		return REFUSED(DROP_NO_ROUTE);
	if (m->pkt_len > mtu && (!ipv4 || (ip->fragment_offset & RTE_BE16(RTE_IPV4_HDR_DF_FLAG))))
		return (struct outcome){DROP_TOO_BIG, mtu};
	if (m->port != NO_IFACE) {
		if (options.max_mss != 0)
			w->counters[MSS_CLAMPED] += ip_clamp_mss(
				m, RTE_MIN(mtu, iface_mtu(&ifaces[m->port])), options.max_mss);
		ip_decrement_ttl(ip, ipv4);
		w->counters[FORWARDED]++;
	}
	if (m->pkt_len > mtu)
		fragment(w, n, m, mtu);
	else
		link_output(w, &ifaces[n->iface], m, &n->headers[!ipv4]);
	return CONSUMED;
}

static struct outcome
to_neighbour(struct worker *w, const struct iface *iface, union ip_addr addr, struct rte_mbuf *m,
	     uint16_t route_mtu)
{
	struct neigh_wait wait = {.neigh = neigh_lookup(iface->index, addr)};

	if (!ip_is4(addr) && iface->port->up && iface_mtu(iface) < IP6_MIN_MTU)
		return REFUSED(DROP_NO_ROUTE);
	if (wait.neigh == NULL || !wait.neigh->known)
		wait = neigh_hold(w, iface, addr, m);
	if (wait.neigh == NULL)
		return REFUSED(DROP_UNRESOLVED);
	if (wait.is_new)
		solicit(w, wait.neigh);
	if (wait.neigh->known)
		return transmit(w, wait.neigh, m, route_mtu);
	return wait.held ? CONSUMED : REFUSED(DROP_HOLD_FULL);
}

static union ip_addr
destination(const struct rte_mbuf *m)
{
	const struct rte_ipv4_hdr *ip4 = rte_pktmbuf_mtod(m, const void *);
	const struct rte_ipv6_hdr *ip6 = rte_pktmbuf_mtod(m, const void *);

	return ip_version(ip4) == 4 ? ip_from4(&ip4->dst_addr) : ip_from6(&ip6->dst_addr);
}

static struct outcome
route(struct worker *w, struct rte_mbuf *m)
{
	union ip_addr dst = destination(m);
	const struct route *found = route_lookup(w->routes, dst);
	const struct hop *hop;

	switch (found != NULL ? found->kind : ROUTE_THROW) {
	case ROUTE_HOP:
		hop = &found->hop;
		break;
	case ROUTE_MULTIPATH:
		hop = multipath_hop(found->multipath,
				    ip_flow_slot(m, rte_pktmbuf_mtod(m, void *), 0, ip_is4(dst)));
		break;
	case ROUTE_BLACKHOLE:
		return REFUSED(DROP_BLACKHOLE);
	case ROUTE_UNREACHABLE:
		return REFUSED(DROP_UNREACHABLE);
	case ROUTE_PROHIBIT:
		return REFUSED(DROP_PROHIBITED);
	case ROUTE_LOCAL:
	case ROUTE_KERNEL:
		if (m->port == NO_IFACE)
			return REFUSED(DROP_NO_ROUTE);
		/* The link header is still there. */
		rte_pktmbuf_prepend(m, ifaces[m->port].port->header_len);
		exchange_give_kernel(w, m, false);
		return CONSUMED;
	default:
		return REFUSED(DROP_NO_ROUTE);
	}
	return to_neighbour(w, &ifaces[hop->iface], hop->has_gateway ? hop->gateway : dst, m,
			    found->mtu);
}

void
ip_output_own(struct worker *w, const struct iface *iface, struct rte_mbuf *m)
{
	union ip_addr dst = destination(m);
	struct outcome outcome;

	m->port = NO_IFACE;
	outcome = ip_is_link_local(dst) ? to_neighbour(w, iface, dst, m, 0) : route(w, m);
	if (outcome.refusal != FORWARDED)
		drop(w, m, outcome.refusal);
}

static void
settle(struct worker *w, struct rte_mbuf *m, uint16_t in, struct outcome outcome)
{
	struct rte_mbuf *error;

	if (outcome.refusal == FORWARDED)
		return;
	error = in != NO_IFACE ? icmp_error(w, m, outcome.refusal, outcome.mtu) : NULL;
	drop(w, m, outcome.refusal);
	if (error != NULL)
		ip_output_own(w, &ifaces[in], error);
}

void
ip_output(struct worker *w, struct rte_mbuf *m)
{
	uint16_t in = m->port;

	settle(w, m, in, route(w, m));
}

void
ip_reject(struct worker *w, struct rte_mbuf *m, enum counter reason)
{
	settle(w, m, m->port, REFUSED(reason));
}

void
ip_learn(struct worker *w, const struct iface *iface, union ip_addr addr,
	 const union link_addr *link_addr, unsigned int flags)
{
	struct rte_mbuf *m, *held;
	struct neigh *n;

	if (router_has_addr(w->addresses, iface, addr) || router_has_broadcast(w->addresses, addr))
		return;
	if (!iface_on_link(w->addresses, iface, addr))
		flags &= ~LEARN_CREATE;
	n = neigh_learn(w, iface, addr, link_addr, flags, &held);
	while ((m = neigh_pop(&held)) != NULL) {
		const struct route *found = route_lookup(w->routes, destination(m));
		uint16_t in = m->port;

		settle(w, m, in, transmit(w, n, m, found != NULL ? found->mtu : 0));
	}
}

void
ip_tick(struct worker *w)
{
	struct rte_mbuf *m, *held;
	struct neigh *ask;

	FOREACH_PORT(port) {
		/* Its neighbours may have moved meanwhile, and a new device knows none of them. */
		if (atomic_exchange(&port->forget_neighbours, false))
			neigh_forget(port);
	}
	for (enum neigh_state state = 0; state < NEIGH_STATIC; state++) {
		for (int i = 0; i < TIMEOUTS_PER_TICK && neigh_time_out(w, state, &ask, &held);
		     i++) {
			if (ask != NULL)
				solicit(w, ask);
			while ((m = neigh_pop(&held)) != NULL)
				ip_reject(w, m, DROP_UNRESOLVED);
		}
	}
}
