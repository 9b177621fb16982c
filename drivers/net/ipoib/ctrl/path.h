/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Finding and checking the paths to peers, in the order of their need. Control plane. */

#ifndef IPOIB_CTRL_PATH_H
#define IPOIB_CTRL_PATH_H

#include "ctrl/av.h"

/* Why a path is asked for. The first three take turns, and the last gets what they leave. */
enum ipoib_need {
	IPOIB_NEED_CHECK,  /* Packets go by the path, and it may be out of date. */
	IPOIB_NEED_SEND,   /* Packets of the application wait for it. */
	IPOIB_NEED_ANSWER, /* The peer has asked something. */
	IPOIB_NEED_BACKGROUND,
	IPOIB_NEEDS,
};

struct ipoib_query;
TAILQ_HEAD(ipoib_query_list, ipoib_query);

struct ipoib_paths {
	struct ipoib_link *link;
	struct ipoib_avs *avs;
	uint32_t refresh_ms;
	uint32_t nb_in_use;	  /* Paths, as of the last sweep. */
	struct ipoib_map queries; /* At most one for a peer, whose address in memory is the key. */
	struct ipoib_query_list waiting[IPOIB_NEEDS]; /* For room in the SA's window. */
	struct ipoib_query_list open;
	unsigned int nb_open;
	unsigned int turn;
	uint64_t checks_from; /* Checks wait until then. */
};

int ipoib_paths_init(struct ipoib_paths *paths, struct ipoib_avs *avs, uint32_t refresh_ms);
/* Every peer must have been forgotten. */
void ipoib_paths_fini(struct ipoib_paths *paths);

/* Packets are to go to the peer: finds its path, or checks it if that is due. */
void ipoib_path_want(struct ipoib_paths *paths, struct ipoib_peer *peer, enum ipoib_need need);
/* Whether the hook query_ended() is still to come for the peer. */
bool ipoib_path_pending(const struct ipoib_paths *paths, const struct ipoib_peer *peer);
/* Asks the SA again about a peer that seems to have moved, at most once a second. */
void ipoib_path_suspect(struct ipoib_paths *paths, struct ipoib_peer *peer);
/* Records the LID from which a peer sends. That never changes where its packets go. */
void ipoib_path_seen_at(struct ipoib_paths *paths, struct ipoib_peer *peer, uint16_t lid);
/* Makes a peer's path unusable, and ends its query. */
void ipoib_path_forget(struct ipoib_paths *paths, struct ipoib_peer *peer);

/* Has each path checked, first those that packets use. They serve meanwhile. */
void ipoib_paths_suspect_all(struct ipoib_paths *paths);
void ipoib_paths_forget_all(struct ipoib_paths *paths);

/* Sends the queries that the SA's window has room for. */
void ipoib_paths_ask(struct ipoib_paths *paths);
void ipoib_paths_answer(struct ipoib_paths *paths, const union ibv_gid *dgid, int status,
			const struct ipoib_path *path);

#endif /* IPOIB_CTRL_PATH_H */
