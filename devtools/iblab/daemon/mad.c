/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * The kernel's MAD layer behind /dev/infiniband/umadN: agents, transaction IDs, retries and
 * timeouts. An RMPP transfer travels as one long MAD.
 */

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <infiniband/umad_cm.h>
/* libibumad has a structure of the same name. */
#define ib_user_mad kernel_user_mad
#include <rdma/ib_user_mad.h>
#undef ib_user_mad

#include "daemon.h"

#define MAX_AGENTS 32
#define MAX_UNREAD 200000 /* as in the kernel */
#define MAX_OPEN_REQUESTS 65536
#define REQUEST_BUCKETS 256
#define RMPP_FLAGS (sizeof(struct umad_hdr) + offsetof(struct umad_rmpp_hdr, rmpp_rtime_flags))

struct agent {
	uint32_t tid_high; /* 0 if the slot is free */
	struct iblab_agent is;
};

/* What read() will return. */
struct unread {
	STAILQ_ENTRY(unread) entry;
	struct ib_user_mad_hdr header;
	uint8_t mad[];
};

/* A MAD that was sent with a timeout. */
struct open_request {
	LIST_ENTRY(open_request) entry;
	struct timer timer;
	struct mad_file *file;
	struct ib_user_mad_hdr header;
	uint32_t retries;
	struct packet packet;
	_Alignas(uint64_t) uint8_t mad[];
};

struct mad_file {
	LIST_ENTRY(mad_file) entry;
	struct watch watch; /* its fd is -1 once the device has been removed */
	struct adapter *adapter;
	struct agent agents[MAX_AGENTS];
	LIST_HEAD(, open_request) requests[REQUEST_BUCKETS];
	STAILQ_HEAD(, unread) unread;
	unsigned int unread_count;
};

static struct umad_hdr
header_of(const struct packet *packet)
{
	struct umad_hdr header;

	memcpy(&header, packet->payload, sizeof(header));
	return header;
}

static bool
is_response(const struct umad_hdr *mad)
{
	return (mad->method & UMAD_METHOD_RESP_MASK) || mad->method == UMAD_METHOD_TRAP_REPRESS;
}

static bool
is_smp(uint8_t mgmt_class)
{
	return mgmt_class == UMAD_CLASS_SUBN_LID_ROUTED ||
	       mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
}

static bool
is_rmpp(const struct agent *agent, const uint8_t *mad, size_t length)
{
	return agent->is.rmpp_version != 0 && mad[1] == UMAD_CLASS_SUBN_ADM &&
	       length > RMPP_FLAGS && (mad[RMPP_FLAGS] & UMAD_RMPP_FLAG_ACTIVE);
}

void
mad_count(struct adapter *adapter, bool sent, const struct packet *packet)
{
	struct umad_hdr mad = header_of(packet);

	/* The last slot gathers whatever does not fit. */
	for (size_t i = 0; i < ARRAY_SIZE(adapter->mad_counts); i++) {
		struct mad_count *c = &adapter->mad_counts[i];
		bool last = i + 1 == ARRAY_SIZE(adapter->mad_counts);

		if (c->count == 0 && !last)
			*c = (struct mad_count){sent, mad.mgmt_class, mad.method,
						be16toh(mad.attr_id), 0};
		if (last || (c->sent == sent && c->mgmt_class == mad.mgmt_class &&
			     c->method == mad.method && c->attribute == be16toh(mad.attr_id))) {
			c->count++;
			return;
		}
	}
}

void
mad_print_counts(const struct adapter *adapter, FILE *out)
{
	const struct mad_file *file;
	unsigned int files = 0;

	LIST_FOREACH(file, &adapter->mad_files, entry)
		files++;
	fprintf(out, "live.umad %u\n", files);
	for (size_t i = 0; i < ARRAY_SIZE(adapter->mad_counts); i++) {
		const struct mad_count *c = &adapter->mad_counts[i];

		if (c->count != 0)
			fprintf(out, "mad_%s.%02x.%02x.%04x %" PRIu64 "\n", c->sent ? "tx" : "rx",
				c->mgmt_class, c->method, c->attribute, c->count);
	}
}

static void
drop_first_unread(struct mad_file *file)
{
	struct unread *first = STAILQ_FIRST(&file->unread);

	STAILQ_REMOVE_HEAD(&file->unread, entry);
	file->unread_count--;
	free(first);
}

static void
push_unread(struct mad_file *file)
{
	struct unread *first;

	while ((first = STAILQ_FIRST(&file->unread)) != NULL) {
		if (send(file->watch.fd, &first->header, first->header.length,
			 MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
			if (errno == EAGAIN)
				break;
			IBLAB_COUNT(file->adapter->shared, mads_lost);
		}
		drop_first_unread(file);
	}
	watch_change(&file->watch, first != NULL ? EPOLLOUT : 0);
}

/* The reader gets SIZE bytes of MAD: the packet's, cut or padded. */
static void
hand_over(struct mad_file *file, const struct ib_user_mad_hdr *header, const struct packet *packet,
	  size_t size)
{
	struct unread *unread =
		file->unread_count < MAX_UNREAD ? calloc(1, sizeof(*unread) + size) : NULL;

	if (unread == NULL) {
		IBLAB_COUNT(file->adapter->shared, mads_lost);
		return;
	}
	unread->header = *header;
	unread->header.length = sizeof(*header) + size;
	memcpy(unread->mad, packet->payload, size < packet->length ? size : packet->length);
	STAILQ_INSERT_TAIL(&file->unread, unread, entry);
	if (file->unread_count++ == 0)
		push_unread(file);
}

static void
close_request(struct open_request *request)
{
	request->file->adapter->open_requests--;
	timer_stop(&request->timer);
	LIST_REMOVE(request, entry);
	free(request);
}

static struct open_request *
find_request(struct mad_file *file, const struct umad_hdr *mad)
{
	struct open_request *request;

	LIST_FOREACH(request, &file->requests[be64toh(mad->tid) % REQUEST_BUCKETS], entry) {
		const struct umad_hdr *sent = (const struct umad_hdr *)request->mad;

		if (sent->tid == mad->tid && sent->mgmt_class == mad->mgmt_class)
			return request;
	}
	return NULL;
}

static void
transmit(struct adapter *adapter, struct packet packet)
{
	if (packet.frame.sqpn != 0)
		lab.send(adapter, &packet);
	else if (packet.frame.dqpn == 0)
		lab.send_smp(adapter, &packet);
}

static void
request_expired(struct timer *timer)
{
	struct open_request *request = CONTAINER_OF(timer, struct open_request, timer);
	struct mad_file *file = request->file;
	_Alignas(uint64_t) uint8_t mad[MAD_SIZE];
	struct packet packet = request->packet;

	if (request->retries-- == 0) {
		IBLAB_COUNT(file->adapter->shared, mad_timeouts);
		request->header.status = ETIMEDOUT;
		hand_over(file, &request->header, &packet, sizeof(struct umad_hdr));
		close_request(request);
		return;
	}
	timer_start(timer, request->header.timeout_ms, request_expired);
	/* An answer that comes at once frees the request. */
	if (packet.length == sizeof(mad))
		packet.payload = memcpy(mad, packet.payload, sizeof(mad));
	transmit(file->adapter, packet);
}

static int
open_request(struct mad_file *file, const struct ib_user_mad_hdr *header,
	     const struct packet *packet)
{
	struct adapter *adapter = file->adapter;
	struct open_request *request = adapter->open_requests < MAX_OPEN_REQUESTS
					       ? malloc(sizeof(*request) + packet->length)
					       : NULL;

	if (request == NULL)
		return -ENOMEM;
	*request = (struct open_request){
		.file = file, .header = *header, .retries = header->retries, .packet = *packet};
	request->packet.payload = memcpy(request->mad, packet->payload, packet->length);
	LIST_INSERT_HEAD(&file->requests[be64toh(header_of(packet).tid) % REQUEST_BUCKETS], request,
			 entry);
	timer_start(&request->timer, header->timeout_ms, request_expired);
	if (++adapter->open_requests > adapter->shared->counters.mad_requests_peak)
		adapter->shared->counters.mad_requests_peak = adapter->open_requests;
	return 0;
}

static int
address(const struct iblab_adapter *from, const struct agent *agent,
	const struct ib_user_mad_hdr *header, struct iblab_frame *frame)
{
	if (header->grh_present ? header->gid_index != 0 : from->kind == IBLAB_KIND_VIRTUAL)
		return -EINVAL;
	if (header->pkey_index >= IBLAB_PKEYS)
		return -EINVAL;
	*frame = (struct iblab_frame){
		.type = IBLAB_FRAME_UD,
		.flags = header->grh_present ? IBLAB_FLAG_GRH : 0,
		.sl = header->sl & 15,
		.dlid = header->lid,
		.pkey = from->port.pkeys[header->pkey_index],
		.dqpn = header->qpn & htobe32(0xffffff),
		.sqpn = htobe32(agent->is.qpn),
		/* The top bit stands for the QP's own Q_Key. */
		.qkey = be32toh(header->qkey) >> 31 ? htobe32(UMAD_QKEY) : header->qkey,
		.grh.version_class_flow = htobe32(6u << 28 | header->traffic_class << 20 |
						  (be32toh(header->flow_label) & 0xfffff)),
		.grh.hop_limit = header->hop_limit};
	memcpy(frame->grh.sgid, from->port.gid, 16);
	memcpy(frame->grh.dgid, header->gid, 16);
	return 0;
}

/* DATA has room for a whole MAD, however short the write was. */
int
mad_write(struct mad_file *file, uint8_t *data, size_t length)
{
	const struct ib_user_mad_hdr *header = (struct ib_user_mad_hdr *)data;
	struct umad_hdr *mad = (struct umad_hdr *)(header + 1);
	struct packet packet = {.payload = (uint8_t *)mad, .length = length - sizeof(*header)};
	const struct agent *agent;
	int ret;

	if (length < sizeof(*header) + sizeof(*mad) + sizeof(struct umad_rmpp_hdr) ||
	    header->id >= MAX_AGENTS)
		return -EINVAL;
	agent = &file->agents[header->id];
	if (agent->tid_high == 0)
		return -EIO;
	if (!is_rmpp(agent, packet.payload, packet.length)) {
		if (packet.length > MAD_SIZE)
			return -EINVAL;
		memset(data + length, 0, MAD_SIZE - packet.length);
		packet.length = MAD_SIZE;
	}
	if (is_smp(mad->mgmt_class) != (agent->is.qpn == 0))
		return -EINVAL;
	ret = address(file->adapter->shared, agent, header, &packet.frame);
	if (ret < 0)
		return ret;
	if (!is_response(mad)) {
		mad->tid = htobe64((uint64_t)agent->tid_high << 32 | (uint32_t)be64toh(mad->tid));
		if (find_request(file, mad) != NULL)
			return -EINVAL;
	}
	if (header->timeout_ms != 0)
		ret = open_request(file, header, &packet);
	if (ret == 0)
		transmit(file->adapter, packet);
	return ret;
}

struct packet
mad_reply(const struct packet *request, const void *mad)
{
	struct packet reply = packet_ack(request, 0);

	reply.frame.type = IBLAB_FRAME_UD;
	reply.frame.qkey = htobe32(UMAD_QKEY);
	reply.frame.psn = 0;
	reply.payload = mad;
	reply.length = MAD_SIZE;
	return reply;
}

static bool
claims(const struct agent *agent, const struct umad_hdr *mad)
{
	if (agent->tid_high == 0)
		return false;
	if (is_response(mad))
		return agent->tid_high == be64toh(mad->tid) >> 32;
	return agent->is.mgmt_class == mad->mgmt_class &&
	       agent->is.class_version == mad->class_version &&
	       (agent->is.methods[mad->method / 64] >> (mad->method % 64) & 1);
}

static void
receive_for(struct mad_file *file, uint32_t id, const struct packet *packet, int pkey_index)
{
	const struct iblab_frame *frame = &packet->frame;
	uint32_t class_flow = be32toh(frame->grh.version_class_flow);
	struct ib_user_mad_hdr header = {.id = id,
					 .qpn = frame->sqpn,
					 .lid = frame->slid,
					 .sl = frame->sl,
					 .grh_present = (frame->flags & IBLAB_FLAG_GRH) != 0,
					 .pkey_index = pkey_index};
	struct umad_hdr mad = header_of(packet);
	bool whole = is_rmpp(&file->agents[id], packet->payload, packet->length);

	if (is_response(&mad)) {
		struct open_request *request = find_request(file, &mad);

		/* The kernel does not look at who answers, only at whether both have a GRH. */
		if (request == NULL ||
		    ((request->packet.frame.flags ^ frame->flags) & IBLAB_FLAG_GRH)) {
			IBLAB_COUNT(file->adapter->shared, mads_unclaimed);
			return;
		}
		close_request(request);
	}
	if (header.grh_present) {
		header.hop_limit = 0xff;
		header.traffic_class = class_flow >> 20;
		header.flow_label = htobe32(class_flow & 0xfffff);
		memcpy(header.gid, frame->grh.sgid, sizeof(header.gid));
	}
	hand_over(file, &header, packet, whole ? packet->length : MAD_SIZE);
}

/* The kernel refuses a Get or Set that nobody claims, and its ib_cm a REQ for no service. */
static void
refuse(struct adapter *adapter, const struct packet *packet, int pkey_index)
{
	union {
		struct umad_hdr header;
		uint8_t bytes[MAD_SIZE];
	} mad = {.bytes = {0}};
	struct packet reply = mad_reply(packet, &mad);
	uint8_t *body = mad.bytes + sizeof(mad.header);

	memcpy(&mad, packet->payload, packet->length < MAD_SIZE ? packet->length : MAD_SIZE);
	if (mad.header.method == UMAD_METHOD_GET || mad.header.method == UMAD_METHOD_SET) {
		mad.header.method = UMAD_METHOD_GET_RESP;
		mad.header.status = htobe16(UMAD_STATUS_ATTR_NOT_SUPPORTED |
					    (mad.header.mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE
						     ? UMAD_SMP_DIRECTION
						     : 0));
	} else if (adapter->shared->settings.ib_cm && mad.header.mgmt_class == UMAD_CLASS_CM &&
		   be16toh(mad.header.attr_id) == UMAD_CM_ATTR_REQ) {
		/* No local ID, the requester's as the remote one, reason 8: invalid service ID. */
		mad.header.attr_id = htobe16(UMAD_CM_ATTR_REJ);
		memcpy(body + 4, body, 4);
		memset(body, 0, 4);
		memset(body + 8, 0, UMAD_LEN_DATA - 8);
		body[11] = 8;
	} else {
		return;
	}
	reply.frame.pkey = adapter->shared->port.pkeys[pkey_index];
	transmit(adapter, reply);
}

void
mad_receive(struct adapter *adapter, const struct packet *packet)
{
	struct umad_hdr mad = header_of(packet);
	struct mad_file *file;
	int pkey_index = 0;

	if (packet->frame.dqpn != 0) {
		pkey_index = iblab_pkey_find(&adapter->shared->port, packet->frame.pkey);
		if (pkey_index < 0) {
			IBLAB_COUNT(adapter->shared, rx_bad_pkey);
			return;
		}
		if (be32toh(packet->frame.qkey) != UMAD_QKEY) {
			IBLAB_COUNT(adapter->shared, rx_bad_qkey);
			return;
		}
	}
	if (mad.base_version != UMAD_BASE_VERSION ||
	    is_smp(mad.mgmt_class) != (packet->frame.dqpn == 0)) {
		lab.counters.malformed++;
		return;
	}
	LIST_FOREACH(file, &adapter->mad_files, entry) {
		for (uint32_t id = 0; id < MAX_AGENTS; id++) {
			if (claims(&file->agents[id], &mad)) {
				receive_for(file, id, packet, pkey_index);
				return;
			}
		}
	}
	IBLAB_COUNT(adapter->shared, mads_unclaimed);
	refuse(adapter, packet, pkey_index);
}

static bool
overlap(const struct iblab_agent *a, const struct iblab_agent *b)
{
	return a->mgmt_class == b->mgmt_class && a->class_version == b->class_version &&
	       ((a->methods[0] & b->methods[0]) | (a->methods[1] & b->methods[1])) != 0;
}

static bool
methods_in_use(const struct adapter *adapter, const struct iblab_agent *wanted)
{
	static const struct iblab_agent ib_cm = {.methods = {1 << UMAD_METHOD_SEND},
						 .mgmt_class = UMAD_CLASS_CM,
						 .class_version = 2};
	const struct mad_file *file;

	LIST_FOREACH(file, &adapter->mad_files, entry)
		for (int id = 0; id < MAX_AGENTS; id++)
			if (file->agents[id].tid_high != 0 && overlap(&file->agents[id].is, wanted))
				return true;
	return adapter->shared->settings.ib_cm && overlap(&ib_cm, wanted);
}

int
mad_register(struct mad_file *file, const struct iblab_agent *agent)
{
	static uint32_t last_tid_high;

	if (file->watch.fd < 0)
		return -EPIPE;
	if (agent->qpn > 1 || agent->rmpp_version > UMAD_RMPP_VERSION ||
	    (agent->mgmt_class != 0 && is_smp(agent->mgmt_class) != (agent->qpn == 0)) ||
	    (agent->mgmt_class == UMAD_CLASS_CM && agent->rmpp_version != 0))
		return -EINVAL;
	if (agent->qpn == 0 && file->adapter->shared->kind != IBLAB_KIND_PHYSICAL)
		return -EPROTONOSUPPORT;
	if (methods_in_use(file->adapter, agent))
		return -EINVAL;
	for (int id = 0; id < MAX_AGENTS; id++) {
		if (file->agents[id].tid_high == 0) {
			file->agents[id] = (struct agent){++last_tid_high, *agent};
			return id;
		}
	}
	return -ENOMEM;
}

int
mad_unregister(struct mad_file *file, uint32_t id)
{
	struct open_request *request, *next;

	if (id >= MAX_AGENTS || file->agents[id].tid_high == 0)
		return -EINVAL;
	file->agents[id].tid_high = 0;
	for (int i = 0; i < REQUEST_BUCKETS; i++) {
		for (request = LIST_FIRST(&file->requests[i]); request != NULL; request = next) {
			next = LIST_NEXT(request, entry);
			if (request->header.id == id)
				close_request(request);
		}
	}
	return 0;
}

static void
disconnect(struct mad_file *file)
{
	if (file->watch.fd < 0)
		return;
	for (uint32_t id = 0; id < MAX_AGENTS; id++)
		mad_unregister(file, id);
	while (!STAILQ_EMPTY(&file->unread))
		drop_first_unread(file);
	watch_remove(&file->watch);
	close(file->watch.fd);
	file->watch.fd = -1;
}

static void
file_ready(struct watch *watch, uint32_t events)
{
	struct mad_file *file = CONTAINER_OF(watch, struct mad_file, watch);

	if (events & (EPOLLHUP | EPOLLERR))
		disconnect(file);
	else
		push_unread(file);
}

void
mad_disconnect(struct adapter *adapter)
{
	struct mad_file *file;

	LIST_FOREACH(file, &adapter->mad_files, entry)
		disconnect(file);
}

struct mad_file *
mad_open(struct adapter *adapter, int *fd)
{
	struct mad_file *file;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return NULL;
	*fd = pair[1];
	file = calloc(1, sizeof(*file));
	if (file == NULL || watch_add(&file->watch, pair[0], file_ready) < 0) {
		free(file);
		close(pair[0]);
		return NULL;
	}
	watch_change(&file->watch, 0);
	widen_socket(pair[0]);
	file->adapter = adapter;
	STAILQ_INIT(&file->unread);
	LIST_INSERT_HEAD(&adapter->mad_files, file, entry);
	return file;
}

void
mad_close(struct mad_file *file)
{
	disconnect(file);
	LIST_REMOVE(file, entry);
	free(file);
}
