/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Makes sets of the router's addresses, and answers any lcore's questions about them. */

#include <errno.h>
#include <stdlib.h>

#include "table/address.h"

struct addresses *_Atomic addresses_in_force;

static uint32_t
mark_of(union ip_addr addr)
{
	return address_mark(&addr.bytes[ip_is4(addr) ? IP4_OFFSET : 0], ip_is4(addr));
}

static void
fill_filters(struct addresses *own)
{
	/* The first bytes of the ranges that ip_is_routable() refuses. */
	own->first_bytes[0][0] = own->first_bytes[0][127] = own->first_bytes[0][169] = 1;
	memset(&own->first_bytes[0][224], 1, 32);
	own->first_bytes[1][0] = own->first_bytes[1][0xfe] = own->first_bytes[1][0xff] = 1;

	FOREACH_ADDRESS(each, own) {
		union ip_addr last = each->prefix.addr;

		own->marks[mark_of(each->prefix.addr)] = 1;
		last.halves[1] |= ~ip_mask(each->prefix.depth).halves[1];
		if (prefix_broadcasts_to(&each->prefix, last))
			own->marks[mark_of(last)] = 1;
	}
}

int
addresses_replace(const struct address *list, unsigned int count)
{
	struct addresses *own = calloc(1, sizeof(*own) + count * sizeof(*list));

	if (own == NULL)
		return complain("no memory for %u addresses", count);
	own->count = count;
	memcpy(own->list, list, count * sizeof(*list));
	fill_filters(own);
	own = atomic_exchange(&addresses_in_force, own);
	paths_invalidate();
	lcores_wait();
	free(own);
	return 0;
}

/*
 * The interface identifier comes from the MAC or the GUID. With the universal bit, as in RFC 4391,
 * section 8, the GUID gives the address of the kernel's ib0, which may share the port.
 */
static struct prefix
derive_link_local(const struct port *port)
{
	struct prefix local = {{.bytes = {0xfe, 0x80, [11] = 0xff, 0xfe}}, 64};

	if (port->native) {
		memcpy(&local.addr.bytes[8], &port->addr.ib.gid[8], 8);
		local.addr.bytes[8] &= ~0x02;
	} else {
		memcpy(&local.addr.bytes[8], &port->addr.bytes[0], 3);
		memcpy(&local.addr.bytes[13], &port->addr.bytes[3], 3);
		local.addr.bytes[8] ^= 0x02;
	}
	return local;
}

int
addresses_from_options(void)
{
	static struct address list[MAX_IFACES * (MAX_IFACE_ADDRS + 1)];
	unsigned int count = 0;

	FOREACH_IFACE(iface) {
		const struct iface_options *given = &options.ifaces[iface->index];
		struct prefix local = derive_link_local(iface->port);
		bool has_local = false;

		/* A port that only carries VLANs takes no untagged frames. */
		if (given->nb_addrs == 0)
			continue;
		for (unsigned int i = 0; i < given->nb_addrs; i++) {
			list[count++] =
				(struct address){.prefix = given->addrs[i], .iface = iface->index};
			has_local |= ip_equal(given->addrs[i].addr, local.addr);
		}
		if (!has_local)
			list[count++] = (struct address){.prefix = local, .iface = iface->index};
		iface_set_open(iface, true);
	}
	return addresses_replace(list, count);
}

void
addresses_free(void)
{
	free(atomic_exchange(&addresses_in_force, NULL));
}

/* IFACE is NULL for any. */
bool
iface_has_addr(const struct addresses *own, const struct iface *iface, union ip_addr addr)
{
	if (!own->marks[mark_of(addr)])
		return false;
	FOREACH_ADDRESS(each, own) {
		if (ip_equal(each->prefix.addr, addr) &&
		    (iface == NULL || each->iface == iface->index))
			return true;
	}
	return false;
}

bool
router_has_addr(const struct addresses *own, const struct iface *iface, union ip_addr addr)
{
	return iface_has_addr(own, ip_is_link_local(addr) ? iface : NULL, addr);
}

bool
router_has_broadcast(const struct addresses *own, union ip_addr addr)
{
	if (!ip_is4(addr) || !own->marks[mark_of(addr)])
		return false;
	FOREACH_ADDRESS(each, own) {
		if (prefix_broadcasts_to(&each->prefix, addr))
			return true;
	}
	return false;
}

bool
address_is_foreign(const struct addresses *own, union ip_addr addr)
{
	return ip_is_routable(addr) && !iface_has_addr(own, NULL, addr) &&
	       !router_has_broadcast(own, addr);
}

bool
iface_on_link(const struct addresses *own, const struct iface *iface, union ip_addr addr)
{
	FOREACH_ADDRESS(each, own) {
		if (each->iface == iface->index && prefix_contains(&each->prefix, addr))
			return true;
	}
	return false;
}

/* Scope counts most, then the link, then the subnet: RFC 6724, section 5, in short. */
const union ip_addr *
iface_source(const struct addresses *own, const struct iface *iface, union ip_addr peer)
{
	const union ip_addr *best = NULL;
	int best_score = -1;

	FOREACH_ADDRESS(each, own) {
		bool scoped = ip_is_link_local(each->prefix.addr),
		     here = each->iface == iface->index;
		int score;

		if (ip_is4(each->prefix.addr) != ip_is4(peer) || (scoped && !here) ||
		    each->tentative)
			continue;
		score = 4 * (scoped == ip_is_link_local(peer)) + 2 * here +
			prefix_contains(&each->prefix, peer);
		if (score > best_score) {
			best = &each->prefix.addr;
			best_score = score;
		}
	}
	return best;
}

const union ip_addr *
iface_link_local(const struct addresses *own, const struct iface *iface)
{
	const union ip_addr *best =
		iface_source(own, iface, (union ip_addr){.bytes = {0xfe, 0x80}});

	return best != NULL && ip_is_link_local(*best) ? best : NULL;
}
