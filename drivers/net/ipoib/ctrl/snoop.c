/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Owns the memberships of the hosts behind the port. Control plane.
 *
 * A host that vanishes sends no leave, and one that only listens sends nothing unless it is asked.
 * So the driver asks a bridged host that has long been silent, as a snooping switch's querier does
 * (RFC 4541). The questions go to the application, never to the subnet.
 */

#include <stdlib.h>

#include "ctrl/snoop.h"

#define SHARE 1024
/* The Query Interval and the Query Response Interval of RFC 3376 and RFC 3810. */
#define QUERY_INTERVAL_MS 125000
#define RESPONSE_MS 10000
#define QUERIES 3

struct membership {
	struct ipoib_node node;
	struct ipoib_lru_entry lru;
	struct ipoib_snoop *snoop;
	struct ipoib_ip group;
	struct ipoib_ip address; /* If ND has revealed the membership; otherwise zero. */
	uint64_t mac;
	struct ipoib_timer timer;
	uint8_t queries; /* Unanswered. */
	bool has_group;	 /* It counts among the group's listeners. */
};

static uint64_t
key_of(const struct ipoib_snoop *snoop, const struct ipoib_ip *group, uint64_t mac)
{
	return ipoib_map_fold(&snoop->memberships, group) * snoop->memberships.multiplier + mac;
}

static struct membership *
find(const struct ipoib_snoop *snoop, const struct ipoib_ip *group, uint64_t mac)
{
	struct ipoib_node *node =
		ipoib_small_map_find(&snoop->memberships, key_of(snoop, group, mac));

	for (; node != NULL; node = ipoib_map_next(node)) {
		struct membership *membership = (struct membership *)node;

		if (membership->mac == mac && ipoib_ip_same(&membership->group, group))
			return membership;
	}
	return NULL;
}

static void
end(struct membership *membership)
{
	struct ipoib_snoop *snoop = membership->snoop;

	if (membership->has_group)
		ipoib_mcast_remove(snoop->mcast, &membership->group, IPOIB_FOR_IGMP_MLD);
	ipoib_timer_stop(&membership->timer);
	ipoib_map_remove(&snoop->memberships, &membership->node);
	ipoib_lru_remove(&snoop->lru, &membership->lru);
	free(membership);
}

static bool
deliver(struct ipoib_snoop *snoop, const struct ipoib_ip *group, const void *packet, uint32_t len)
{
	union ibv_gid mgid = ipoib_mgid_from_ip(snoop->link->id, group);

	return ipoib_queues_deliver(snoop->queues, ipoib_mgid_to_mac(&mgid),
				    ipoib_ip_is_v4(group) ? RTE_BE16(RTE_ETHER_TYPE_IPV4)
							  : RTE_BE16(RTE_ETHER_TYPE_IPV6),
				    packet, len);
}

static bool
query(struct ipoib_snoop *snoop, const struct ipoib_ip *group)
{
	uint8_t packet[IPOIB_QUERY_LEN];

	return deliver(snoop, group, packet, ipoib_query_build(group, packet));
}

/* For a stack that speaks no MLD. Its advertisement shows its address again. */
static bool
solicit(struct ipoib_snoop *snoop, const struct membership *membership)
{
	struct ipoib_neigh_msg msg = {
		.op = IPOIB_NEIGH_SOLICIT,
		.has_sender = true,
		.sender_ip = IPOIB_QUERIER,
		.target_ip = membership->address,
	};
	uint8_t native[IPOIB_NEIGH_BUILD_LEN], packet[IPOIB_NEIGH_BUILD_LEN];
	int len = ipoib_neigh_build(&msg, &membership->group, native);

	msg.sender.mac = ipoib_word_mac(
		ipoib_peers_derive_mac(&snoop->link->tables->peers, &snoop->link->conf.addr));
	len = ipoib_neigh_rewrite(IPOIB_FORM_IPOIB, IPOIB_FORM_ETHER, RTE_BE16(RTE_ETHER_TYPE_IPV6),
				  native, len, &msg, packet, sizeof(packet));
	return len > 0 && deliver(snoop, &membership->group, packet, len);
}

/* A question that the application could not be given does not count. */
static void
ask_or_end(void *arg)
{
	struct membership *membership = arg;

	if (membership->queries == QUERIES) {
		end(membership);
		return;
	}
	if (membership->queries > 0 && !ipoib_ip_is_unspecified(&membership->address))
		membership->queries += solicit(membership->snoop, membership);
	else
		membership->queries += query(membership->snoop, &membership->group);
	ipoib_timer_set(&membership->timer, ipoib_jitter(RESPONSE_MS));
}

static struct membership *
add(struct ipoib_snoop *snoop, const struct ipoib_ip *group, uint64_t mac)
{
	enum ipoib_rank rank = mac != 0 ? IPOIB_RANK_LIVE : IPOIB_RANK_KEPT;
	uint16_t owner = ipoib_mac_owner(mac);
	struct membership *membership;

	if (ipoib_lru_full(&snoop->lru)) {
		struct ipoib_lru_entry *victim =
			ipoib_lru_victim(&snoop->lru, ipoib_lru_rank_for(&snoop->lru, owner, rank));

		if (victim == NULL)
			return NULL;
		end(container_of(victim, struct membership, lru));
		ipoib_count(snoop->link->counters, IPOIB_GROUPS_EVICTED, 1);
	}
	membership = calloc(1, sizeof(*membership));
	if (membership == NULL)
		return NULL;
	membership->snoop = snoop;
	membership->group = *group;
	membership->mac = mac;
	membership->timer = (struct ipoib_timer){.fn = ask_or_end, .arg = membership};
	ipoib_map_add(&snoop->memberships, &membership->node, key_of(snoop, group, mac));
	ipoib_lru_add(&snoop->lru, &membership->lru, owner, rank);
	return membership;
}

static void
get_group(struct membership *membership)
{
	if (!membership->has_group)
		membership->has_group =
			ipoib_mcast_add(membership->snoop->mcast, &membership->group,
					IPOIB_FOR_IGMP_MLD) == 0;
}

/* address may be NULL. */
static void
confirm(struct ipoib_snoop *snoop, const struct ipoib_ip *group, uint64_t mac,
	const struct ipoib_ip *address)
{
	struct membership *membership = find(snoop, group, mac);

	if (membership == NULL)
		membership = add(snoop, group, mac);
	if (membership == NULL) {
		ipoib_count(snoop->link->counters, IPOIB_GROUPS_REFUSED, 1);
		IPOIB_PORT_LOG_LIMITED(
			snoop->link, WARNING,
			"a group is refused, since hosts have %u memberships: leave some",
			snoop->lru.count);
		return;
	}
	if (address != NULL)
		membership->address = *address;
	membership->queries = 0;
	ipoib_lru_touch(&snoop->lru, &membership->lru, IPOIB_RANK_LIVE);
	get_group(membership);
	/* The application itself cannot vanish, and may know nothing of queries. */
	if (mac != 0)
		ipoib_timer_set(&membership->timer, ipoib_jitter(QUERY_INTERVAL_MS));
}

void
ipoib_snoop_report(struct ipoib_snoop *snoop, const struct ipoib_ip *group, uint64_t mac, bool join)
{
	struct membership *membership = join ? NULL : find(snoop, group, mac);

	if (join)
		confirm(snoop, group, mac, NULL);
	if (membership == NULL)
		return;
	end(membership);
	/* With IGMPv2 or MLDv1, others may have kept quiet because this one had reported. */
	if (mac != 0 && !ipoib_mcast_receives(snoop->mcast, group))
		query(snoop, group);
}

void
ipoib_snoop_address(struct ipoib_snoop *snoop, const struct ipoib_ip *address, uint64_t mac)
{
	struct ipoib_ip group = ipoib_ip_solicited_node(address);

	confirm(snoop, &group, mac, address);
}

void
ipoib_snoop_sweep(struct ipoib_snoop *snoop)
{
	struct membership *membership;

	IPOIB_LRU_FOREACH(membership, &snoop->lru)
		get_group(membership);
}

void
ipoib_snoop_forget_bridged(struct ipoib_snoop *snoop)
{
	struct membership *membership;

	IPOIB_LRU_FOREACH(membership, &snoop->lru) {
		if (membership->mac != 0)
			end(membership);
	}
}

void
ipoib_snoop_move(struct ipoib_snoop *from, struct ipoib_snoop *to)
{
	struct membership *membership;

	IPOIB_LRU_FOREACH(membership, &from->lru) {
		confirm(to, &membership->group, membership->mac, &membership->address);
		end(membership);
	}
}

int
ipoib_snoop_init(struct ipoib_snoop *snoop, struct ipoib_mcast *mcast)
{
	int ret = ipoib_lru_init(&snoop->lru, IPOIB_MAX_MEMBERSHIPS, SHARE, NULL);

	snoop->link = mcast->link;
	snoop->queues = mcast->avs->queues;
	snoop->mcast = mcast;
	return ret == 0 ? ipoib_map_init(&snoop->memberships, IPOIB_SMALL_MAP_BITS) : ret;
}

void
ipoib_snoop_fini(struct ipoib_snoop *snoop)
{
	struct membership *membership;

	IPOIB_LRU_FOREACH(membership, &snoop->lru)
		end(membership);
	ipoib_lru_fini(&snoop->lru);
	ipoib_map_fini(&snoop->memberships);
}
