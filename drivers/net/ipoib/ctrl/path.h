/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Learning peers, and finding and checking the paths to them. Control plane. */

#ifndef IPOIB_CTRL_PATH_H
#define IPOIB_CTRL_PATH_H

#include "table/peer.h"
#include "table/request.h"
#include "util/evloop.h"

struct ipoib_priv;

struct ipoib_resolver {
	TAILQ_HEAD(, ipoib_peer) waiting; /* For room in the SA's window. */
	TAILQ_HEAD(, ipoib_peer) asking;
	unsigned int nb_asking;
	struct ipoib_timer doubts;
	uint32_t evicted_at;
};

void ipoib_resolve_open(struct ipoib_priv *priv);
/* Removes every peer. */
void ipoib_resolve_close(struct ipoib_priv *priv);

/* Finds or adds a peer; a full table gives up unused ones. NULL if there is no room. */
struct ipoib_peer *ipoib_resolve_get_peer(struct ipoib_priv *priv,
					  const struct rte_pmd_ipoib_addr *addr);
void ipoib_resolve_remove_peer(struct ipoib_priv *priv, struct ipoib_peer *peer);
/* Takes a peer's word for its flags. */
void ipoib_resolve_set_flags(struct ipoib_peer *peer, uint8_t flags);
/* Records that a peer holds an IP address, which may bring it a pinned MAC. */
void ipoib_resolve_bind(struct ipoib_priv *priv, const struct ipoib_ip *ip,
			struct ipoib_peer *peer);

/* IPOIB_REQUEST_LEARN and IPOIB_REQUEST_PATH. */
struct ipoib_peer *ipoib_resolve_learn(struct ipoib_priv *priv,
				       const struct ipoib_request *request);
void ipoib_resolve_want_path(struct ipoib_priv *priv, const struct rte_pmd_ipoib_addr *addr);

/* Asks the SA again about a peer that seems to have moved, at most once a second. */
void ipoib_resolve_doubt(struct ipoib_priv *priv, struct ipoib_peer *peer);
/* Has each path checked when it is next used; it serves until then. */
void ipoib_resolve_doubt_paths(struct ipoib_priv *priv);
/* Makes every path unusable. Peers keep their MACs. */
void ipoib_resolve_forget_paths(struct ipoib_priv *priv);

/* Sends the queries that the SA's window has room for. */
void ipoib_resolve_pump(struct ipoib_priv *priv);
void ipoib_resolve_path_done(struct ipoib_priv *priv, const union ibv_gid *dgid, int status,
			     const struct ipoib_path *path);
void ipoib_resolve_sweep(struct ipoib_priv *priv);

int ipoib_resolve_pin(struct ipoib_priv *priv, uint64_t mac, const struct ipoib_ip *ip);
int ipoib_resolve_unpin(struct ipoib_priv *priv, uint64_t mac);

#endif /* IPOIB_CTRL_PATH_H */
