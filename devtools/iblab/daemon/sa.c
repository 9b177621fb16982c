/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * What the lab does to MADs on their way: the SA and CM faults, paths to forged peers, and the
 * timing of join answers. Also the lab's own SA requests.
 */

#include <stdlib.h>
#include <string.h>

#include <infiniband/sa.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sa_mcm.h>

#include "daemon.h"

#define OWN_TID_HIGH UINT64_C(0xffffffff)
#define JOIN_HOLD_MS 250
#define MAX_HELD 65536
#define EXACTLY (UMAD_SA_SELECTOR_EXACTLY << UMAD_SA_SELECTOR_SHIFT)

struct guid_info_record {
	__be16 lid;
	uint8_t block, reserved[5];
	__be64 guids[PORT_FUNCTIONS];
};

/* A MAD on its way, until a time or until the switch forwards MLID to PORT. */
struct held {
	TAILQ_ENTRY(held) entry;
	struct timer timer;
	struct adapter *from;
	struct port *port;
	uint16_t mlid;
	struct packet packet;
	uint8_t mad[MAD_SIZE];
};

/* The ports that the SA has been seen to admit to a group. */
struct group {
	uint8_t mgid[16];
	unsigned __int128 ports;
};

/* A join that was let through to the SA. Unlike struct group, it counts before the answer. */
struct membership {
	LIST_ENTRY(membership) entry;
	uint8_t gids[32]; /* The MGID and the PortGID, as in the record. */
	uint8_t states;
};

static LIST_HEAD(, membership) memberships[SWITCH_PORTS + 1];
static TAILQ_HEAD(, held) held_joins = TAILQ_HEAD_INITIALIZER(held_joins);
static unsigned int held_count;
static struct group groups[MAX_MLIDS];
static bool sa_answers;
static uint16_t generation;

static bool
chance(uint32_t percent)
{
	unsigned int seed = lab.settings.seed;
	bool hit;

	if (percent == 0)
		return false;
	hit = (uint32_t)rand_r(&seed) % 100 < percent;
	lab.settings.seed = seed;
	return hit;
}

static void
release(struct timer *timer)
{
	struct held *held = CONTAINER_OF(timer, struct held, timer);

	if (held->port != NULL)
		TAILQ_REMOVE(&held_joins, held, entry);
	held_count--;
	switch_forward(held->from, &held->packet);
	free(held);
}

/* Returns NULL, and the MAD must go on now, if there is no room. */
static struct held *
hold(struct adapter *from, const struct packet *packet, uint32_t ms)
{
	struct held *held = held_count < MAX_HELD ? calloc(1, sizeof(*held)) : NULL;

	if (held == NULL)
		return NULL;
	held_count++;
	held->from = from;
	held->packet = *packet;
	held->packet.payload = memcpy(held->mad, packet->payload, MAD_SIZE);
	timer_start(&held->timer, ms, release);
	return held;
}

void
sa_mft_changed(void)
{
	struct held *held;

	TAILQ_FOREACH(held, &held_joins, entry)
		if (mft_has(held->mlid, held->port))
			timer_start(&held->timer, 0, release);
}

static unsigned __int128
port_bit(const struct port *port)
{
	return (unsigned __int128)1 << port->number;
}

static void
forget_memberships(const struct port *port)
{
	struct membership *membership = LIST_FIRST(&memberships[port->number]), *next;

	for (; membership != NULL; membership = next) {
		next = LIST_NEXT(membership, entry);
		free(membership);
	}
	LIST_INIT(&memberships[port->number]);
}

/* Adds or removes the record's JoinState. Returns false if sa_max_groups forbids that. */
static bool
count_membership(const struct port *port, const struct umad_sa_mcmember_record *record, bool join)
{
	uint8_t states = record->scope_state & 0xf;
	struct membership *membership;
	unsigned int count = 0;

	LIST_FOREACH(membership, &memberships[port->number], entry) {
		if (memcmp(membership->gids, record, sizeof(membership->gids)) == 0)
			break;
		count++;
	}
	if (membership == NULL && join) {
		if (lab.settings.sa_max_groups != 0 && count >= lab.settings.sa_max_groups)
			return false;
		membership = calloc(1, sizeof(*membership));
		if (membership == NULL)
			return false;
		memcpy(membership->gids, record, sizeof(membership->gids));
		LIST_INSERT_HEAD(&memberships[port->number], membership, entry);
	}
	if (membership == NULL)
		return true;
	membership->states = join ? membership->states | states : membership->states & ~states;
	if (membership->states == 0) {
		LIST_REMOVE(membership, entry);
		free(membership);
	}
	return true;
}

void
sa_forget_port(const struct port *port)
{
	forget_memberships(port);
	for (unsigned int i = 0; i < lab.options.multicast_lids; i++)
		if (groups[i].ports != 0)
			groups[i].ports &= ~port_bit(port);
}

static void
note_leave(const struct port *port, const struct umad_sa_mcmember_record *record)
{
	/* The answer to a leave does not give the MLID. */
	for (unsigned int i = 0; i < lab.options.multicast_lids; i++)
		if (memcmp(groups[i].mgid, record->mgid, 16) == 0)
			groups[i].ports &= ~port_bit(port);
}

/*
 * OpenSM answers a join before it programs the switch, and no member can tell when that is done.
 * Holding the answer until then makes the fate of the first packet repeatable. A group of one
 * port gets no entry.
 */
static bool
hold_join(struct adapter *from, const struct packet *packet, struct port *port,
	  const struct umad_sa_mcmember_record *record)
{
	uint16_t mlid = be16toh(record->mlid);
	struct group *group;
	struct held *held;

	if (mlid < FIRST_MLID || mlid >= FIRST_MLID + MAX_MLIDS || (record->scope_state & 0xf) == 0)
		return false;
	group = &groups[mlid - FIRST_MLID];
	if (memcmp(group->mgid, record->mgid, 16) != 0) {
		memcpy(group->mgid, record->mgid, 16);
		group->ports = 0;
	}
	group->ports |= port_bit(port);
	if (lab.settings.early_joins || group->ports == port_bit(port) || mft_has(mlid, port))
		return false;
	held = hold(from, packet, JOIN_HOLD_MS);
	if (held == NULL)
		return false;
	held->port = port;
	held->mlid = mlid;
	TAILQ_INSERT_TAIL(&held_joins, held, entry);
	return true;
}

static bool
is_virtual_function(const union ibv_gid *gid)
{
	for (uint32_t i = 0; i < lab.state->adapter_count; i++)
		if (memcmp(lab.state->adapters[i].port.gid, gid, sizeof(*gid)) == 0)
			return lab.state->adapters[i].kind == IBLAB_KIND_VIRTUAL;
	return false;
}

/* Only a hop limit makes a physical port send the GRH that a virtual function needs. */
static void
set_hop_limit(struct umad_sa_packet *mad)
{
	struct ibv_path_record *path = (struct ibv_path_record *)mad->data;
	uint32_t limit = lab.settings.path_hop_limit;

	if (limit == 0 && is_virtual_function(&path->dgid))
		limit = 2;
	if (limit != 0)
		path->flowlabel_hoplimit =
			(path->flowlabel_hoplimit & ~htobe32(0xff)) | htobe32(limit);
}

static bool
intercept_answer(struct adapter *from, const struct packet *packet, struct umad_sa_packet *mad)
{
	const struct umad_sa_mcmember_record *record = (void *)mad->data;
	struct port *to = switch_route(NULL, be16toh(packet->frame.dlid));
	uint16_t attribute = be16toh(mad->mad_hdr.attr_id);

	if (to == NULL)
		return false;
	/* OpenSM's refusal of a join repeats its record. */
	if (attribute == UMAD_SA_ATTR_MCMEMBER_REC && mad->mad_hdr.method == UMAD_METHOD_GET_RESP &&
	    be16toh(mad->mad_hdr.status) >> 8 != 0)
		count_membership(to, record, false);
	if (mad->mad_hdr.status != 0)
		return false;
	if (attribute == UMAD_SA_ATTR_PATH_REC)
		set_hop_limit(mad);
	if (attribute != UMAD_SA_ATTR_MCMEMBER_REC)
		return false;
	if (mad->mad_hdr.method == UMAD_SA_METHOD_DELETE_RESP)
		note_leave(to, record);
	return mad->mad_hdr.method == UMAD_METHOD_GET_RESP && hold_join(from, packet, to, record);
}

static void
answer(struct adapter *sm, const struct packet *request, struct umad_sa_packet *mad,
       uint16_t status)
{
	struct packet reply = mad_reply(request, mad);
	uint8_t method = mad->mad_hdr.method;

	mad->mad_hdr.method =
		method == UMAD_METHOD_SET ? UMAD_METHOD_GET_RESP : method | UMAD_METHOD_RESP_MASK;
	mad->mad_hdr.status = htobe16(status);
	reply.frame.pkey = htobe16(0xffff);
	if (lab.settings.sa_delay_ms == 0 || hold(sm, &reply, lab.settings.sa_delay_ms) == NULL)
		switch_forward(sm, &reply);
}

static bool
complete_forged_path(const struct packet *request, struct umad_sa_packet *mad)
{
	struct ibv_path_record *path = (struct ibv_path_record *)mad->data;
	uint64_t guid = be64toh(path->dgid.global.interface_id);

	if (mad->mad_hdr.method != UMAD_METHOD_GET ||
	    be16toh(mad->mad_hdr.attr_id) != UMAD_SA_ATTR_PATH_REC ||
	    guid >> 32 != IBLAB_FORGED_GUID_HIGH)
		return false;
	path->dlid = htobe16((uint16_t)guid);
	path->slid = request->frame.slid;
	path->reversible_numpath = IBV_PATH_RECORD_REVERSIBLE;
	path->mtu = EXACTLY | IBV_MTU_4096;
	path->rate = EXACTLY | IBV_RATE_40_GBPS;
	path->packetlifetime = EXACTLY | 18;
	mad->attr_offset = htobe16(sizeof(*path) / 8);
	set_hop_limit(mad);
	return true;
}

/* What other SAs than OpenSM refuse. Returns the status, or 0. */
static uint16_t
refusal(const struct port *port, const struct umad_sa_packet *mad)
{
	const struct ibv_path_record *path = (const void *)mad->data;
	uint16_t attribute = be16toh(mad->mad_hdr.attr_id);
	uint8_t method = mad->mad_hdr.method;

	if (attribute == UMAD_SA_ATTR_PATH_REC && path->dgid.raw[0] == 0xff &&
	    lab.settings.sa_no_group_paths)
		return UMAD_SA_STATUS_NO_RECORDS << 8;
	if (attribute == UMAD_SA_ATTR_MCMEMBER_REC &&
	    (method == UMAD_METHOD_SET || method == UMAD_SA_METHOD_DELETE) &&
	    !count_membership(port, (const void *)mad->data, method == UMAD_METHOD_SET))
		return UMAD_SA_STATUS_NO_RESOURCES << 8;
	return 0;
}

static bool
intercept_request(struct adapter *from, const struct packet *packet, struct umad_sa_packet *mad)
{
	struct port *to = switch_route(from->port, be16toh(packet->frame.dlid));
	uint16_t status;

	/* The manager's own host is spared, so that one can always ask the SA from there. */
	if (to == NULL || to->number == 0 || !to->functions[0]->has_sm ||
	    from->port == &lab.ports[1])
		return false;
	lab.counters.sa_requests++;
	if (chance(lab.settings.sa_loss) ||
	    (lab.settings.sa_drop_tables && mad->mad_hdr.method == UMAD_SA_METHOD_GET_TABLE)) {
		lab.counters.sa_dropped++;
		capture_packet(from, packet);
	} else if (chance(lab.settings.sa_busy)) {
		lab.counters.sa_refused_busy++;
		capture_packet(from, packet);
		answer(to->functions[0], packet, mad, UMAD_STATUS_BUSY);
	} else if ((status = refusal(from->port, mad)) != 0) {
		capture_packet(from, packet);
		answer(to->functions[0], packet, mad, status);
	} else {
		struct umad_sa_packet forged = *mad;

		if (!complete_forged_path(packet, &forged))
			return lab.settings.sa_delay_ms != 0 &&
			       hold(from, packet, lab.settings.sa_delay_ms) != NULL;
		capture_packet(from, packet);
		answer(to->functions[0], packet, &forged, 0);
	}
	return true;
}

static bool
intercept_cm(const struct umad_hdr *mad)
{
	uint32_t attribute = lab.settings.cm_drop_attribute;

	if (attribute != 0 && attribute != be16toh(mad->attr_id))
		return false;
	if (lab.settings.cm_drop != 0)
		lab.settings.cm_drop--;
	else if (!chance(lab.settings.cm_loss))
		return false;
	lab.counters.cm_dropped++;
	return true;
}

/* The lower half of the lab's own TIDs holds the generation and the asking port. */
static void
own_answer(const struct umad_hdr *mad)
{
	uint64_t tid = be64toh(mad->tid);
	unsigned int number = tid & 0xffff;

	if (mad->status != 0 || (uint16_t)(tid >> 16) != generation || number > SWITCH_PORTS)
		return;
	sa_answers = true;
	if (be16toh(mad->attr_id) == UMAD_SA_ATTR_GUID_INFO_REC) {
		lab.ports[number].aliases_known = true;
		port_publish(&lab.ports[number], 0);
	}
}

bool
sa_intercept(struct adapter *from, struct packet *packet, uint8_t *copy)
{
	struct umad_sa_packet *mad = (struct umad_sa_packet *)copy;

	if (from == NULL || packet->length > MAD_SIZE)
		return false;
	memset(copy, 0, MAD_SIZE);
	packet->payload = memcpy(copy, packet->payload, packet->length);
	if (mad->mad_hdr.mgmt_class == UMAD_CLASS_CM)
		return intercept_cm(&mad->mad_hdr);
	if (mad->mad_hdr.mgmt_class != UMAD_CLASS_SUBN_ADM)
		return false;
	if (!(mad->mad_hdr.method & UMAD_METHOD_RESP_MASK))
		return packet->length == MAD_SIZE && intercept_request(from, packet, mad);
	if (be64toh(mad->mad_hdr.tid) >> 32 != OWN_TID_HIGH)
		return intercept_answer(from, packet, mad);
	own_answer(&mad->mad_hdr);
	return true;
}

static void
ask(struct adapter *sm, const struct port *port, struct umad_sa_packet *mad, uint8_t method,
    uint16_t attribute)
{
	struct packet packet = {.frame = {.type = IBLAB_FRAME_UD,
					  .dlid = sm->port->host.info.lid,
					  .slid = port->host.info.lid,
					  .pkey = htobe16(0xffff),
					  .dqpn = htobe32(1),
					  .sqpn = htobe32(1),
					  .qkey = htobe32(UMAD_QKEY)},
				.payload = (uint8_t *)mad,
				.length = MAD_SIZE};

	mad->mad_hdr = (struct umad_hdr){
		.base_version = UMAD_BASE_VERSION,
		.mgmt_class = UMAD_CLASS_SUBN_ADM,
		.class_version = UMAD_SA_CLASS_VERSION,
		.method = method,
		.tid = htobe64(OWN_TID_HIGH << 32 | (uint32_t)generation << 16 | port->number),
		.attr_id = htobe16(attribute)};
	mad_receive(sm, &packet);
}

/* As a hypervisor does, gives the SA the virtual functions' GUIDs as aliases of the port's. */
static void
register_aliases(struct adapter *sm, const struct port *port)
{
	struct guid_info_record record = {.lid = port->host.info.lid};
	struct umad_sa_packet mad = {0};
	uint64_t mask = 0x3; /* LID and block */

	for (int i = 1; i < PORT_FUNCTIONS && port->functions[i] != NULL; i++) {
		memcpy(&record.guids[i], port->functions[i]->shared->port.gid + 8, 8);
		mask |= 0x10u << i;
	}
	mad.comp_mask = htobe64(mask);
	memcpy(mad.data, &record, sizeof(record));
	ask(sm, port, &mad, UMAD_METHOD_SET, UMAD_SA_ATTR_GUID_INFO_REC);
}

static bool
lacks_aliases(const struct port *port)
{
	return port_plugged(port) && port->functions[1] != NULL && !port->aliases_known;
}

bool
sa_settled(void)
{
	FOREACH_PORT(port)
		if (lacks_aliases(port))
			return false;
	return sa_answers;
}

void
sa_ask(struct adapter *sm)
{
	if (!sa_answers)
		ask(sm, sm->port, &(struct umad_sa_packet){0}, UMAD_METHOD_GET,
		    UMAD_ATTR_CLASS_PORT_INFO);
	FOREACH_PORT(port)
		if (lacks_aliases(port) && port_state(port) == IBV_PORT_ACTIVE)
			register_aliases(sm, port);
}

void
sa_restarted(bool memberships_kept)
{
	sa_answers = false;
	generation++;
	if (!memberships_kept)
		memset(groups, 0, lab.options.multicast_lids * sizeof(groups[0]));
	FOREACH_PORT(port) {
		port->aliases_known = port->functions[1] == NULL;
		if (!memberships_kept)
			forget_memberships(port);
	}
}
