/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Owns the path queries, and applies their answers to the peers. Control plane. */

#include <stdlib.h>

#include "ctrl/path.h"

/* The rest of the SA's window is left to joins; and of this, the rest to those who wait. */
#define MAX_OPEN (IPOIB_SA_WINDOW * 3 / 4)
#define MAX_OPEN_IN_BACKGROUND (IPOIB_SA_WINDOW / 2)
#define CHECK_INTERVAL_MS 1000
/* The whole subnet has the same port event, and should not ask all at once. */
#define EVENT_DELAY_MS 250
/* However many peers are in use, routine checks stay below 100 queries a second. */
#define REFRESH_MS_PER_PEER 10
#define LID_MULTICAST 0xc000
/* Of the peers at one LID, the newest. A flood must not make each arrival a long walk. */
#define MAX_SUSPECTS (2 * IPOIB_MAX_QUEUES)

struct ipoib_query {
	struct ipoib_node node;
	struct ipoib_paths *paths;
	struct ipoib_peer *peer;
	struct ipoib_query_list *list; /* NULL while it is delayed. */
	TAILQ_ENTRY(ipoib_query) link;
	struct ipoib_timer delay;
	enum ipoib_need need;
	bool routine; /* It goes behind the others of its need. */
};

static struct ipoib_query *
query_of(const struct ipoib_paths *paths, const struct ipoib_peer *peer)
{
	return (struct ipoib_query *)ipoib_small_map_find(&paths->queries, (uintptr_t)peer);
}

bool
ipoib_path_pending(const struct ipoib_paths *paths, const struct ipoib_peer *peer)
{
	return query_of(paths, peer) != NULL;
}

static void
unlist(struct ipoib_query *query)
{
	ipoib_timer_stop(&query->delay);
	if (query->list != NULL)
		TAILQ_REMOVE(query->list, query, link);
	query->list = NULL;
}

static void
list(struct ipoib_query *query, struct ipoib_query_list *to, bool last)
{
	unlist(query);
	query->list = to;
	if (last)
		TAILQ_INSERT_TAIL(to, query, link);
	else
		TAILQ_INSERT_HEAD(to, query, link);
}

static void
end_query(struct ipoib_query *query)
{
	struct ipoib_link *link = query->paths->link;
	struct ipoib_peer *peer = query->peer;

	unlist(query);
	ipoib_map_remove(&query->paths->queries, &query->node);
	free(query);
	link->hooks->query_ended(link, peer);
}

static unsigned int
fail(struct ipoib_paths *paths, struct ipoib_peer *peer)
{
	ipoib_count(paths->link->counters, IPOIB_PATH_FAILURES, 1);
	return ipoib_dest_fail(paths->avs, &peer->dest);
}

static struct ipoib_query *
next_query(struct ipoib_paths *paths)
{
	for (unsigned int i = 1; i <= IPOIB_NEED_BACKGROUND; i++) {
		unsigned int need = (paths->turn + i) % IPOIB_NEED_BACKGROUND;

		if (!TAILQ_EMPTY(&paths->waiting[need]))
			return TAILQ_FIRST(&paths->waiting[need]);
	}
	return paths->nb_open < MAX_OPEN_IN_BACKGROUND
		       ? TAILQ_FIRST(&paths->waiting[IPOIB_NEED_BACKGROUND])
		       : NULL;
}

void
ipoib_paths_ask(struct ipoib_paths *paths)
{
	struct ipoib_link *link = paths->link;
	struct ipoib_query *query;

	while (ipoib_link_usable(link) && paths->nb_open < MAX_OPEN &&
	       (query = next_query(paths)) != NULL) {
		union ibv_gid gid;

		memcpy(&gid, query->peer->addr.gid, sizeof(gid));
		if (ipoib_sa_path(link->sa, &gid, link->broadcast.traffic_class) != 0)
			return;
		paths->turn = query->need;
		query->peer->queried_at = ipoib_now();
		ipoib_count(link->counters, IPOIB_PATH_QUERIES, 1);
		list(query, &paths->open, true);
		paths->nb_open++;
	}
}

/* The newest comes first: behind a long queue, those who asked earlier have given up or ask anew.
 */
static void
make_due(void *arg)
{
	struct ipoib_query *query = arg;

	list(query, &query->paths->waiting[query->need], query->routine);
	ipoib_paths_ask(query->paths);
}

static void
want_query(struct ipoib_paths *paths, struct ipoib_peer *peer, enum ipoib_need need, bool routine,
	   unsigned int delay_ms)
{
	struct ipoib_query *query = query_of(paths, peer);

	if (peer->lru.rank == IPOIB_RANK_SURPLUS)
		need = IPOIB_NEED_BACKGROUND;
	if (query == NULL) {
		query = calloc(1, sizeof(*query));
		if (query == NULL) {
			fail(paths, peer);
			return;
		}
		query->paths = paths;
		query->peer = peer;
		query->delay = (struct ipoib_timer){.fn = make_due, .arg = query};
		ipoib_map_add(&paths->queries, &query->node, (uintptr_t)peer);
	} else if (query->list == &paths->open || (routine && need >= query->need)) {
		return;
	} else {
		need = RTE_MIN(need, query->need);
	}
	query->need = need;
	query->routine = routine;
	if (delay_ms > 0 && query->list == NULL)
		ipoib_timer_within(&query->delay, delay_ms);
	else
		make_due(query);
}

static bool
has_gid(const struct ipoib_peer *peer)
{
	return ipoib_addr_placeholder_lid(&peer->addr) == 0;
}

static bool
is_sent_to(const struct ipoib_peer *peer)
{
	return IPOIB_LOAD(peer->dest.reach) == IPOIB_REACH_ACTIVE;
}

void
ipoib_path_suspect(struct ipoib_paths *paths, struct ipoib_peer *peer)
{
	uint32_t since = (uint32_t)ipoib_now() - peer->queried_at;

	/* A peer that the SA did not know is back, so the next packet asks again. */
	if (!has_gid(peer) ||
	    ipoib_dest_move(&peer->dest, IPOIB_REACH_FAILED, IPOIB_REACH_UNKNOWN) ||
	    !ipoib_dest_usable(&peer->dest))
		return;
	peer->suspect = true;
	want_query(paths, peer, is_sent_to(peer) ? IPOIB_NEED_CHECK : IPOIB_NEED_ANSWER, false,
		   since < CHECK_INTERVAL_MS ? CHECK_INTERVAL_MS - since : 0);
}

/* Whoever else had this LID has moved, unless they are functions of one adapter. */
static void
suspect_others_at(struct ipoib_paths *paths, const struct ipoib_peer *newcomer)
{
	struct ipoib_peers *peers = &paths->link->tables->peers;
	struct ipoib_peer *other = LIST_FIRST(&peers->by_lid[newcomer->lid]);

	for (unsigned int i = 0; other != NULL && i < MAX_SUSPECTS;
	     i++, other = LIST_NEXT(other, by_lid)) {
		if (!has_gid(other) ||
		    memcmp(other->addr.gid, newcomer->addr.gid, sizeof(other->addr.gid)) == 0)
			continue;
		ipoib_peer_forget_sources(peers, other);
		ipoib_path_suspect(paths, other);
	}
}

void
ipoib_path_seen_at(struct ipoib_paths *paths, struct ipoib_peer *peer, uint16_t lid)
{
	struct ipoib_peers *peers = &paths->link->tables->peers;

	if (peer->lid == lid)
		return;
	ipoib_peer_forget_sources(peers, peer);
	ipoib_peer_set_lid(peers, peer, lid);
	if (has_gid(peer) && peer->lru.rank != IPOIB_RANK_SURPLUS)
		suspect_others_at(paths, peer);
}

static void
set_path(struct ipoib_paths *paths, struct ipoib_peer *peer, const struct ipoib_path *path)
{
	struct ipoib_link *link = paths->link;
	bool grh = link->port.grh_required || (has_gid(peer) && path->hop_limit > 0);
	bool had_path = ipoib_dest_usable(&peer->dest);
	uint32_t qpn = ipoib_addr_qpn(&peer->addr);

	peer->dest.failures = 0;
	peer->suspect = false;
	if (!had_path || memcmp(&peer->path, path, sizeof(*path)) != 0) {
		if (had_path) {
			ipoib_count(link->counters, IPOIB_PATH_CHANGES, 1);
			link->hooks->peer_lost(link, peer);
		}
		if (ipoib_dest_set(paths->avs, &peer->dest, path, grh ? peer->addr.gid : NULL, qpn,
				   link->broadcast.qkey) != 0) {
			ipoib_dest_fail(paths->avs, &peer->dest);
			return;
		}
		/* With several LIDs to a port, the peer may send from another than the path's. */
		if (has_gid(peer) && (had_path || peer->lid == 0))
			ipoib_path_seen_at(paths, peer, path->dlid);
		peer->path = *path;
	}
	if (has_gid(peer) && !grh)
		ipoib_source_set(&link->tables->peers, ipoib_source_key(path->dlid, qpn), peer);
}

/* A path that served is kept when the SA fails: known peers lose nothing while it is away. */
void
ipoib_paths_answer(struct ipoib_paths *paths, const union ibv_gid *dgid, int status,
		   const struct ipoib_path *path)
{
	struct ipoib_lru *lru = &paths->link->tables->peers.lru;
	struct ipoib_query *query;
	struct ipoib_peer *peer;
	unsigned int backoff_ms;

	paths->nb_open--;
	TAILQ_FOREACH(query, &paths->open, link) {
		if (memcmp(query->peer->addr.gid, dgid, sizeof(*dgid)) == 0)
			break;
	}
	if (query == NULL)
		return;
	peer = query->peer;
	if (status == 0 && path->dlid != 0 && path->dlid < LID_MULTICAST) {
		set_path(paths, peer, path);
		end_query(query);
		return;
	}
	backoff_ms = fail(paths, peer);
	end_query(query);
	if (peer->suspect && is_sent_to(peer))
		want_query(paths, peer, IPOIB_NEED_CHECK, true, backoff_ms);
	else if (!ipoib_dest_usable(&peer->dest) && peer->lru.rank == IPOIB_RANK_LIVE)
		ipoib_lru_move(lru, &peer->lru, IPOIB_RANK_OVERHEARD);
}

/*
 * The SA needs a GID, so the broadcast group's SL and MTU serve. Its rate is that of its slowest
 * member, and is replaced by the port's own, as in UCX.
 */
static void
make_path_to_lid(struct ipoib_paths *paths, struct ipoib_peer *peer)
{
	struct ipoib_path path = paths->link->broadcast;

	path.dlid = ipoib_addr_placeholder_lid(&peer->addr);
	path.rate = IBV_RATE_MAX;
	if (path.dlid >= LID_MULTICAST || paths->link->port.grh_required)
		ipoib_dest_fail(paths->avs, &peer->dest);
	else
		set_path(paths, peer, &path);
}

void
ipoib_path_want(struct ipoib_paths *paths, struct ipoib_peer *peer, enum ipoib_need need)
{
	uint32_t lifetime = RTE_MAX(paths->refresh_ms, paths->nb_in_use * REFRESH_MS_PER_PEER);
	uint64_t now = ipoib_now();
	unsigned int event_delay = paths->checks_from > now ? paths->checks_from - now : 0;
	unsigned int backoff = ipoib_dest_backoff_left(&peer->dest);

	if (!has_gid(peer))
		make_path_to_lid(paths, peer);
	else if (!ipoib_dest_usable(&peer->dest))
		want_query(paths, peer, need, false, 0);
	else if (peer->suspect)
		want_query(paths, peer, IPOIB_NEED_CHECK, true, RTE_MAX(event_delay, backoff));
	else if ((uint32_t)now - peer->queried_at >= lifetime && backoff == 0)
		want_query(paths, peer, IPOIB_NEED_CHECK, true, 0);
}

/* A peer whose mark of use is taken asks for its path with the next packet, and so overtakes. */
void
ipoib_paths_suspect_all(struct ipoib_paths *paths)
{
	struct ipoib_lru *lru = &paths->link->tables->peers.lru;
	unsigned int delay_ms = ipoib_jitter(EVENT_DELAY_MS);
	struct ipoib_peer *peer;

	paths->checks_from = ipoib_now() + delay_ms;
	IPOIB_LRU_FOREACH(peer, lru) {
		struct ipoib_query *query = query_of(paths, peer);
		bool sent_to = is_sent_to(peer);

		peer->suspect = ipoib_dest_usable(&peer->dest) && has_gid(peer);
		ipoib_dest_forget_failures(&peer->dest);
		ipoib_lru_poll(lru, &peer->lru);
		if (query != NULL && query->list == NULL)
			ipoib_timer_within(&query->delay, delay_ms);
		else if (peer->suspect && sent_to)
			want_query(paths, peer, IPOIB_NEED_BACKGROUND, true, delay_ms);
	}
	ipoib_paths_ask(paths);
}

void
ipoib_path_forget(struct ipoib_paths *paths, struct ipoib_peer *peer)
{
	struct ipoib_query *query = query_of(paths, peer);

	ipoib_dest_clear(paths->avs, &peer->dest);
	peer->suspect = false;
	if (query != NULL)
		end_query(query);
}

void
ipoib_paths_forget_all(struct ipoib_paths *paths)
{
	struct ipoib_tables *tables = paths->link->tables;
	struct ipoib_peer *peer;

	IPOIB_LRU_FOREACH(peer, &tables->peers.lru)
		ipoib_path_forget(paths, peer);
	ipoib_grace_pass(&tables->grace);
}

int
ipoib_paths_init(struct ipoib_paths *paths, struct ipoib_avs *avs, uint32_t refresh_ms)
{
	*paths = (struct ipoib_paths){.link = avs->link, .avs = avs, .refresh_ms = refresh_ms};
	for (unsigned int need = 0; need < IPOIB_NEEDS; need++)
		TAILQ_INIT(&paths->waiting[need]);
	TAILQ_INIT(&paths->open);
	return ipoib_map_init(&paths->queries, IPOIB_SMALL_MAP_BITS);
}

void
ipoib_paths_fini(struct ipoib_paths *paths)
{
	ipoib_map_fini(&paths->queries);
}
