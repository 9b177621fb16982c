/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The driver's own ARP and ND. Control plane. */

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdlib.h>

#include <rte_tailq.h>

#include "ipoib.h"

/* Quicker than RFC 5227, since the link waits for it and the fabric loses little. */
#define PROBES 3
#define PROBE_MS 150

#define LOOKUP_TRIES 6
#define LOOKUP_MS 500
/* A binding confirmed this lately is not checked. */
#define CONFIRMED_MS 1000

/* Linux lets a gratuitous ARP override at once, but it must not overtake the broadcast. */
#define STEER_DELAY_MS 200
#define STEER_BATCH 32
#define STEER_BATCH_MS 10

static const struct ipoib_ip all_nodes = {{0xff, 0x02, [15] = 1}};

static struct ipoib_ip
unspecified_like(const struct ipoib_ip *ip)
{
	return ipoib_ip_is_v4(ip) ? ipoib_ip_from_v4(&(uint32_t){0}) : (struct ipoib_ip){0};
}

/* To a peer or, if that is NULL, to the group of dst; ARP then goes to all. */
static void
send_message(struct ipoib_priv *priv, const struct ipoib_peer *to, const struct ipoib_ip *dst,
	     struct ipoib_neigh_msg msg)
{
	bool v4 = ipoib_ip_is_v4(&msg.target_ip);
	union ibv_gid mgid =
		v4 ? ipoib_mgid_broadcast(priv->link.id) : ipoib_mgid_from_ip(priv->link.id, dst);
	struct rte_pmd_ipoib_addr addr =
		to != NULL ? to->addr : ipoib_addr_make(0, IPOIB_QPN_MULTICAST, &mgid);
	uint8_t packet[IPOIB_NEIGH_BUILD_LEN];
	uint32_t len;

	msg.has_sender = v4 || !ipoib_ip_is_unspecified(&msg.sender_ip);
	msg.sender.addr = ipoib_conf_addr_for(&priv->conf, to);
	msg.has_target = v4 && to != NULL && msg.op == IPOIB_NEIGH_ADVERTISE;
	msg.target.addr = addr;
	msg.override = true;
	len = ipoib_neigh_build(&msg, dst, packet);
	ipoib_service_send(priv, &addr,
			   v4 ? RTE_BE16(RTE_ETHER_TYPE_ARP) : RTE_BE16(RTE_ETHER_TYPE_IPV6),
			   packet, len);
}

static void
solicit(struct ipoib_priv *priv, const struct ipoib_peer *to, const struct ipoib_ip *from,
	const struct ipoib_ip *target)
{
	struct ipoib_ip dst =
		to != NULL || ipoib_ip_is_v4(target) ? *target : ipoib_ip_solicited_node(target);

	send_message(priv, to, &dst,
		     (struct ipoib_neigh_msg){
			     .op = IPOIB_NEIGH_SOLICIT, .sender_ip = *from, .target_ip = *target});
}

/* Whatever we send to a group names the first queue, and replaces what peers knew of "from". */
static void
steer_later(struct ipoib_priv *priv, const struct ipoib_ip *from)
{
	struct ipoib_neigh *local = &priv->neigh;
	unsigned int i = local->steer_next > 0;

	if (priv->conf.nb_spread == 0 || !ipoib_ip_is_unicast(from))
		return;
	while (i < local->nb_steers && !ipoib_ip_same(&local->steers[i], from))
		i++;
	if (i >= local->nb_steers && local->nb_steers < IPOIB_MAX_STEERS)
		local->steers[local->nb_steers++] = *from;
	ipoib_timer_within(&local->steer, STEER_DELAY_MS);
}

/* A solicitation serves for IPv6, since an advertisement would have to say if we are a router. */
static bool
steer_peer(struct ipoib_priv *priv, const struct ipoib_peer *peer, const struct ipoib_ip *from)
{
	const struct ipoib_neighbour *neighbour;

	if (ipoib_addr_placeholder_lid(&peer->addr) != 0 ||
	    priv->conf.spread[peer->serial % priv->conf.nb_spread] == priv->conf.qpns[0])
		return false;
	LIST_FOREACH(neighbour, &peer->neighbours, link) {
		if (ipoib_ip_is_v4(&neighbour->ip) == ipoib_ip_is_v4(from)) {
			solicit(priv, peer, from, ipoib_ip_is_v4(from) ? from : &neighbour->ip);
			return true;
		}
	}
	return false;
}

/* Peers are listed by rising serial, so that a round can go on where it stopped. */
static void
steer(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_neigh *local = &priv->neigh;
	const struct ipoib_peer *peer;
	unsigned int sent = 0;

	if (priv->conf.nb_spread == 0 || !priv->conf.up) {
		local->nb_steers = 0;
		local->steer_next = 0;
		return;
	}
	TAILQ_FOREACH(peer, &priv->tables.peers.all, link) {
		if (peer->serial < local->steer_next || !steer_peer(priv, peer, &local->steers[0]))
			continue;
		local->steer_next = peer->serial + 1;
		if (++sent == STEER_BATCH)
			break;
	}
	if (peer == NULL) {
		local->steer_next = 0;
		memmove(local->steers, &local->steers[1],
			--local->nb_steers * sizeof(local->steers[0]));
	}
	if (local->nb_steers > 0)
		ipoib_timer_set(&local->steer, peer == NULL ? STEER_DELAY_MS : STEER_BATCH_MS);
}

/* An NA without the router flag would make peers drop their routes through a router. */
static void
advertise(struct ipoib_priv *priv, const struct ipoib_peer *to, const struct ipoib_ip *dst,
	  const struct ipoib_local_ip *host)
{
	send_message(priv, to, dst,
		     (struct ipoib_neigh_msg){.op = IPOIB_NEIGH_ADVERTISE,
					      .router = host->router,
					      .sender_ip = host->ip,
					      .target_ip = *dst});
}

void
ipoib_neigh_announce(struct ipoib_priv *priv, const struct ipoib_local_ip *host)
{
	if (ipoib_ip_is_v4(&host->ip))
		solicit(priv, NULL, &host->ip, &host->ip);
	else
		advertise(priv, NULL, &all_nodes, host);
	steer_later(priv, &host->ip);
}

/* An application does not poll while it waits for the link, which waits for the probes. */
static void
listen_for_rivals(struct ipoib_priv *priv)
{
	struct ipoib_rxq *rxq = priv->nb_rxqs > 0 ? priv->rxqs[0] : NULL;

	if (rxq == NULL || !rxq->started)
		return;
	ipoib_gate_enter(&rxq->rx->gate);
	ipoib_rxq_overhear(rxq);
	ipoib_gate_leave(&rxq->rx->gate);
	ipoib_service_catch_up(priv);
}

static void
claim_step(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_neigh *local = &priv->neigh;
	bool probing = false;
	struct ipoib_local_ip *host;

	if (local->probes > 0)
		listen_for_rivals(priv);
	TAILQ_FOREACH(host, &priv->tables.local_ips.lists[IPOIB_LOCAL_IP_CONFIGURED], link) {
		struct ipoib_ip nobody = unspecified_like(&host->ip);

		if (host->claim == IPOIB_CLAIM_PROBING && local->probes < PROBES) {
			solicit(priv, NULL, &nobody, &host->ip);
			probing = true;
		}
	}
	if (probing) {
		local->probes++;
		ipoib_timer_set(&local->claim, PROBE_MS);
		return;
	}
	TAILQ_FOREACH(host, &priv->tables.local_ips.lists[IPOIB_LOCAL_IP_CONFIGURED], link) {
		if (host->claim == IPOIB_CLAIM_DUPLICATE)
			continue;
		host->claim = IPOIB_CLAIM_HELD;
		ipoib_neigh_announce(priv, host);
	}
	local->ready = true;
	ipoib_link_publish(priv);
	if (local->nb_lookups > 0)
		ipoib_timer_set(&local->lookup_timer, 0);
}

void
ipoib_neigh_claim(struct ipoib_priv *priv)
{
	priv->neigh.probes = 0;
	if (priv->neigh.ready)
		ipoib_timer_set(&priv->neigh.claim, 0);
}

bool
ipoib_neigh_ready(const struct ipoib_priv *priv)
{
	return priv->neigh.ready;
}

void
ipoib_neigh_groups_changed(struct ipoib_priv *priv)
{
	struct ipoib_neigh *local = &priv->neigh;

	if (priv->conf.up && !local->ready && local->claim.due == 0 && ipoib_mcast_settled(priv))
		ipoib_timer_set(&local->claim, 0);
}

static void
drop_answers(struct ipoib_neigh *local)
{
	struct ipoib_answer *answer, *next;

	RTE_TAILQ_FOREACH_SAFE(answer, &local->answers, link, next)
		free(answer);
	TAILQ_INIT(&local->answers);
	local->nb_answers = 0;
}

/* An address that was held stays so; one that was a duplicate gets another chance. */
void
ipoib_neigh_link_changed(struct ipoib_priv *priv)
{
	struct ipoib_local_ip *host;

	drop_answers(&priv->neigh);
	ipoib_timer_stop(&priv->neigh.claim);
	priv->neigh.ready = false;
	priv->neigh.probes = 0;
	TAILQ_FOREACH(host, &priv->tables.local_ips.lists[IPOIB_LOCAL_IP_CONFIGURED], link) {
		if (host->claim == IPOIB_CLAIM_DUPLICATE)
			host->claim = IPOIB_CLAIM_PROBING;
	}
}

static void
note_conflict(struct ipoib_priv *priv, struct ipoib_local_ip *host, const struct ipoib_peer *rival)
{
	char ip[IPOIB_ADDR_STRLEN], gid[IPOIB_ADDR_STRLEN];

	if (host->claim == IPOIB_CLAIM_DUPLICATE)
		return;
	ipoib_count(priv->counters, IPOIB_ADDRESS_CONFLICTS, 1);
	ipoib_ip_format(&host->ip, ip);
	ipoib_gid_format(rival->addr.gid, gid);
	if (host->claim == IPOIB_CLAIM_HELD) {
		IPOIB_PORT_LOG_LIMITED(priv, WARNING,
				       "%s is also claimed by %s: give one another address", ip,
				       gid);
		return;
	}
	host->claim = IPOIB_CLAIM_DUPLICATE;
	IPOIB_PORT_LOG(priv, ERR,
		       "%s is in use by %s, and is not claimed: choose another for ip=", ip, gid);
}

static void
end_lookup(struct ipoib_neigh *local, unsigned int i)
{
	local->lookups[i] = local->lookups[--local->nb_lookups];
}

static unsigned int
find_lookup(const struct ipoib_neigh *local, const struct ipoib_ip *ip)
{
	unsigned int i = 0;

	while (i < local->nb_lookups && !ipoib_ip_same(&local->lookups[i].ip, ip))
		i++;
	return i;
}

/* If the path has not come, the Tx queue holds the packet or counts its loss. */
static void
release_answer(struct ipoib_priv *priv, struct ipoib_answer *answer)
{
	const struct ipoib_peer *peer = ipoib_peer_by_addr(&priv->tables.peers, &answer->to);
	const struct ipoib_local_ip *host =
		ipoib_local_ip_find(&priv->tables.local_ips, &answer->target);

	if (peer != NULL && ipoib_local_ip_is_configured(host) && host->claim == IPOIB_CLAIM_HELD)
		advertise(priv, peer, &answer->asker, host);
	TAILQ_REMOVE(&priv->neigh.answers, answer, link);
	priv->neigh.nb_answers--;
	free(answer);
}

void
ipoib_neigh_path_done(struct ipoib_priv *priv, const union ibv_gid *gid)
{
	struct ipoib_answer *answer, *next;

	RTE_TAILQ_FOREACH_SAFE(answer, &priv->neigh.answers, link, next) {
		const struct ipoib_peer *peer;

		if (memcmp(answer->to.gid, gid, sizeof(*gid)) != 0)
			continue;
		peer = ipoib_peer_by_addr(&priv->tables.peers, &answer->to);
		if (peer == NULL || peer->query == IPOIB_QUERY_NONE)
			release_answer(priv, answer);
	}
}

/* A whole cluster may ask at once, and a Tx queue has buffers to hold only a few answers. */
static void
answer_peer(struct ipoib_priv *priv, struct ipoib_peer *peer, const struct ipoib_ip *asker,
	    const struct ipoib_local_ip *host)
{
	struct ipoib_neigh *local = &priv->neigh;
	struct ipoib_answer *answer = NULL;

	if (priv->conf.up && IPOIB_LOAD(peer->dest.reach) == IPOIB_REACH_UNKNOWN)
		ipoib_resolve_want_path(priv, &peer->addr);
	if (peer->query != IPOIB_QUERY_NONE && !ipoib_dest_usable(&peer->dest))
		answer = malloc(sizeof(*answer));
	if (answer == NULL) {
		advertise(priv, peer, asker, host);
		return;
	}
	*answer = (struct ipoib_answer){.to = peer->addr, .asker = *asker, .target = host->ip};
	TAILQ_INSERT_TAIL(&local->answers, answer, link);
	if (++local->nb_answers > IPOIB_MAX_ANSWERS)
		release_answer(priv, TAILQ_FIRST(&local->answers));
}

void
ipoib_neigh_heard(struct ipoib_priv *priv, struct ipoib_peer *peer,
		  const struct ipoib_request *request)
{
	struct ipoib_local_ips *hosts = &priv->tables.local_ips;
	struct ipoib_local_ip *host = ipoib_local_ip_find(hosts, &request->ip);
	unsigned int lookup = find_lookup(&priv->neigh, &request->ip);
	bool probe = ipoib_ip_is_unspecified(&request->ip);

	if (lookup < priv->neigh.nb_lookups && ipoib_peer_by_ip(&priv->tables.peers, &request->ip))
		end_lookup(&priv->neigh, lookup);
	if (ipoib_local_ip_is_configured(host)) {
		note_conflict(priv, host, peer);
	} else if (host != NULL) {
		/* It has moved from behind the port to the subnet. */
		ipoib_local_ip_remove(hosts, host);
		if (priv->conf.bridging && hosts->nb_bridged == 0)
			ipoib_link_publish(priv);
	}

	host = ipoib_local_ip_find(hosts, &request->target);
	if (!(request->flags & IPOIB_REQUEST_F_SOLICIT) || !ipoib_local_ip_is_configured(host))
		return;
	/* Two nodes that probe for one address at once both give it up (RFC 5227, 2.1.1). */
	if (probe && host->claim == IPOIB_CLAIM_PROBING)
		note_conflict(priv, host, peer);
	if (host->claim != IPOIB_CLAIM_HELD)
		return;
	if (probe && !ipoib_ip_is_v4(&host->ip))
		advertise(priv, NULL, &all_nodes, host);
	else
		answer_peer(priv, peer, &request->ip, host);
}

void
ipoib_neigh_sent(struct ipoib_priv *priv, const struct ipoib_request *request)
{
	struct ipoib_local_ips *hosts = &priv->tables.local_ips;
	bool neigh = request->flags & IPOIB_REQUEST_F_NEIGH;
	/* A probe for a duplicate shows the address that its sender is about to take. */
	const struct ipoib_ip *ip =
		ipoib_ip_is_unspecified(&request->ip) && (request->flags & IPOIB_REQUEST_F_SOLICIT)
			? &request->target
			: &request->ip;
	struct ipoib_local_ip *host;

	if (!ipoib_ip_is_unicast(ip))
		return;
	if (neigh && !ipoib_ip_is_v4(ip)) {
		struct ipoib_ip group = ipoib_ip_solicited_node(ip);

		ipoib_mcast_report(priv, &group, request->mac, true);
	}
	if (ip != &request->ip || (request->mac != 0 && !priv->promiscuous))
		return;
	if (!(request->flags & IPOIB_REQUEST_F_WEAK)) {
		ipoib_local_ip_set(hosts, ip, request->mac,
				   neigh ? IPOIB_LOCAL_IP_ANNOUNCED : IPOIB_LOCAL_IP_SEEN);
		if (priv->conf.bridging != (hosts->nb_bridged > 0))
			ipoib_link_publish(priv);
		if (request->flags & IPOIB_REQUEST_F_MULTICAST)
			steer_later(priv, ip);
	}
	/* Every ND message but an NS tells (RFC 4861, appendix D). */
	host = ipoib_local_ip_find(hosts, ip);
	if (host != NULL && neigh && !(request->flags & IPOIB_REQUEST_F_SOLICIT))
		host->router = request->flags & IPOIB_REQUEST_F_ROUTER;
}

static unsigned int
common_prefix(const struct ipoib_ip *a, const struct ipoib_ip *b)
{
	for (unsigned int i = 0; i < sizeof(a->bytes); i++) {
		if (a->bytes[i] != b->bytes[i])
			return i * 8 + __builtin_clz((uint32_t)(a->bytes[i] ^ b->bytes[i]) << 24);
	}
	return sizeof(a->bytes) * 8;
}

/* The held address nearest to the target, or one that claims nothing. */
static struct ipoib_ip
source_for(const struct ipoib_priv *priv, const struct ipoib_ip *target)
{
	const struct ipoib_local_ip *host, *best = NULL;

	TAILQ_FOREACH(host, &priv->tables.local_ips.lists[IPOIB_LOCAL_IP_CONFIGURED], link) {
		if (host->claim == IPOIB_CLAIM_HELD &&
		    ipoib_ip_is_v4(&host->ip) == ipoib_ip_is_v4(target) &&
		    (best == NULL ||
		     common_prefix(&host->ip, target) > common_prefix(&best->ip, target)))
			best = host;
	}
	/*
	 * The port's link-local address would not do for IPv6, since the kernel's interface may
	 * hold it. A probe is answered to all nodes, with the link address.
	 */
	return best != NULL ? best->ip : unspecified_like(target);
}

/* A known holder is asked first, by unicast, which disturbs nobody else. */
static void
try_lookups(void *arg)
{
	struct ipoib_priv *priv = arg;
	struct ipoib_neigh *local = &priv->neigh;
	uint32_t now = ipoib_now();

	for (unsigned int i = local->ready ? local->nb_lookups : 0; i-- > 0;) {
		struct ipoib_lookup *lookup = &local->lookups[i];
		const struct ipoib_peer *holder =
			ipoib_peer_by_ip(&priv->tables.peers, &lookup->ip);
		struct ipoib_ip from = source_for(priv, &lookup->ip);

		if ((int32_t)(lookup->due - now) <= 0) {
			if (lookup->tries == LOOKUP_TRIES) {
				end_lookup(local, i);
				continue;
			}
			if (lookup->tries++ > 0 ||
			    (!ipoib_ip_is_v4(&from) && ipoib_ip_is_unspecified(&from)))
				holder = NULL;
			solicit(priv, holder, &from, &lookup->ip);
			if (holder == NULL)
				steer_later(priv, &from);
			lookup->due = now + LOOKUP_MS;
		}
		ipoib_timer_within(&local->lookup_timer, lookup->due - now);
	}
}

void
ipoib_neigh_resolve(struct ipoib_priv *priv, const struct ipoib_ip *ip)
{
	const struct ipoib_neighbour *neighbour = ipoib_neighbour_find(&priv->tables.peers, ip);
	struct ipoib_neigh *local = &priv->neigh;
	uint32_t now = ipoib_now();

	if ((neighbour != NULL && now - neighbour->confirmed_at < CONFIRMED_MS) ||
	    local->nb_lookups == IPOIB_MAX_LOOKUPS || find_lookup(local, ip) < local->nb_lookups)
		return;
	local->lookups[local->nb_lookups++] = (struct ipoib_lookup){.ip = *ip, .due = now};
	ipoib_timer_within(&local->lookup_timer, 0);
}

static bool
holds(const struct sockaddr *address, const struct ipoib_ip *ip)
{
	struct ipoib_ip held;

	if (address != NULL && address->sa_family == AF_INET)
		held = ipoib_ip_from_v4(&((const struct sockaddr_in *)address)->sin_addr);
	else if (address != NULL && address->sa_family == AF_INET6)
		memcpy(&held, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(held));
	else
		return false;
	return ipoib_ip_same(&held, ip);
}

/* Answering for such an address would take the host's own traffic away. */
static int
refuse_host_addresses(const struct ipoib_priv *priv)
{
	char text[IPOIB_ADDR_STRLEN];
	struct ifaddrs *all;
	int ret = 0;

	if (priv->args.nb_ips == 0)
		return 0;
	if (getifaddrs(&all) != 0) {
		ret = ipoib_errno();
		IPOIB_PORT_LOG(priv, ERR, "cannot list the host's addresses to check ip=: %s",
			       strerror(-ret));
		return ret;
	}
	for (const struct ifaddrs *ifa = all; ret == 0 && ifa != NULL; ifa = ifa->ifa_next) {
		for (unsigned int i = 0; ret == 0 && i < priv->args.nb_ips; i++) {
			if (!holds(ifa->ifa_addr, &priv->args.ips[i]))
				continue;
			IPOIB_PORT_LOG(
				priv, ERR,
				"ip=%s belongs to the host's interface %s: give the port an address of its own",
				ipoib_ip_format(&priv->args.ips[i], text), ifa->ifa_name);
			ret = -EADDRINUSE;
		}
	}
	freeifaddrs(all);
	return ret;
}

int
ipoib_neigh_open(struct ipoib_priv *priv)
{
	const struct ipoib_args *args = &priv->args;
	struct ipoib_neigh *local = &priv->neigh;
	char text[IPOIB_ADDR_STRLEN];
	int ret = refuse_host_addresses(priv);

	TAILQ_INIT(&local->answers);
	local->claim = (struct ipoib_timer){.fn = claim_step, .arg = priv};
	local->lookup_timer = (struct ipoib_timer){.fn = try_lookups, .arg = priv};
	local->steer = (struct ipoib_timer){.fn = steer, .arg = priv};
	for (unsigned int i = 0; ret == 0 && i < args->nb_ips; i++) {
		ret = ipoib_local_ip_set(&priv->tables.local_ips, &args->ips[i], 0,
					 IPOIB_LOCAL_IP_CONFIGURED);
		if (ret == 0 && !ipoib_ip_is_v4(&args->ips[i])) {
			struct ipoib_ip group = ipoib_ip_solicited_node(&args->ips[i]);

			ret = ipoib_mcast_add(priv, &group, IPOIB_FOR_LINK);
		}
	}
	for (unsigned int i = 0; ret == 0 && i < args->nb_peers; i++) {
		ret = ipoib_resolve_pin(priv, ipoib_mac_word(&args->peers[i].mac),
					&args->peers[i].ip);
		if (ret == -EEXIST)
			IPOIB_PORT_LOG(
				priv, ERR,
				"the peer= of %s repeats a MAC or an address: give each once",
				ipoib_ip_format(&args->peers[i].ip, text));
	}
	return ret;
}

void
ipoib_neigh_close(struct ipoib_priv *priv)
{
	drop_answers(&priv->neigh);
	ipoib_timer_stop(&priv->neigh.claim);
	ipoib_timer_stop(&priv->neigh.lookup_timer);
	ipoib_timer_stop(&priv->neigh.steer);
}
