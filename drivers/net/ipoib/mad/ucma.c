/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* Writes commands to the rdma_cm device. Any thread. */

#include "mad/ucma.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <rdma/rdma_user_cm.h>

/* A command's arguments hold the address of its response, and the header only its size. */
static int
command(int fd, uint32_t code, const void *args, size_t args_size, size_t response_size)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		uint8_t args[sizeof(struct rdma_ucm_resolve_addr)]; /* The longest. */
	} message = {.header = {.cmd = code, .in = args_size, .out = response_size}};

	memcpy(message.args, args, args_size);
	return write(fd, &message, sizeof(message.header) + args_size) < 0 ? -errno : 0;
}

/* Linux's cma_select_ib_ps() admits AF_IB only to some port spaces, and IPoIB's is not one. */
int
ipoib_ucma_create_id(int fd, void *context, uint32_t *id)
{
	struct rdma_ucm_create_id_resp response = {0};
	const struct rdma_ucm_create_id args = {
		.uid = (uintptr_t)context,
		.response = (uintptr_t)&response,
		.ps = RDMA_PS_UDP,
		.qp_type = IBV_QPT_UD,
	};
	int ret = command(fd, RDMA_USER_CM_CMD_CREATE_ID, &args, sizeof(args), sizeof(response));

	*id = response.id;
	return ret;
}

void
ipoib_ucma_destroy_id(int fd, uint32_t id)
{
	struct rdma_ucm_destroy_id_resp response;
	const struct rdma_ucm_destroy_id args = {.response = (uintptr_t)&response, .id = id};

	command(fd, RDMA_USER_CM_CMD_DESTROY_ID, &args, sizeof(args), sizeof(response));
}

/* Between GIDs this needs no packet, and so no time-out. */
int
ipoib_ucma_resolve_addr(int fd, uint32_t id, const struct sockaddr_ib *from,
			const struct sockaddr_ib *to)
{
	struct rdma_ucm_resolve_addr args = {
		.id = id,
		.src_size = sizeof(*from),
		.dst_size = sizeof(*to),
	};

	memcpy(&args.src_addr, from, sizeof(*from));
	memcpy(&args.dst_addr, to, sizeof(*to));
	return command(fd, RDMA_USER_CM_CMD_RESOLVE_ADDR, &args, sizeof(args), 0);
}

int
ipoib_ucma_resolve_route(int fd, uint32_t id, unsigned int timeout_ms)
{
	const struct rdma_ucm_resolve_route args = {.id = id, .timeout_ms = timeout_ms};

	return command(fd, RDMA_USER_CM_CMD_RESOLVE_ROUTE, &args, sizeof(args), 0);
}

int
ipoib_ucma_query_path(int fd, uint32_t id, struct ibv_path_record *record)
{
	union {
		struct rdma_ucm_query_path_resp paths;
		uint8_t room[sizeof(struct rdma_ucm_query_path_resp) +
			     sizeof(struct ib_path_rec_data)];
	} response = {.room = {0}};
	const struct rdma_ucm_query args = {
		.response = (uintptr_t)&response,
		.id = id,
		.option = RDMA_USER_CM_QUERY_PATH,
	};
	int ret = command(fd, RDMA_USER_CM_CMD_QUERY, &args, sizeof(args), sizeof(response));

	if (ret != 0 || response.paths.num_paths == 0)
		return ret != 0 ? ret : -ENODATA;
	memcpy(record, response.paths.path_data[0].path_rec, sizeof(*record));
	return 0;
}

int
ipoib_ucma_get_event(int fd, struct ipoib_ucma_event *event)
{
	struct rdma_ucm_event_resp response = {0};
	const struct rdma_ucm_get_event args = {.response = (uintptr_t)&response};
	int ret = command(fd, RDMA_USER_CM_CMD_GET_EVENT, &args, sizeof(args), sizeof(response));

	*event = (struct ipoib_ucma_event){
		.context = (void *)(uintptr_t)response.uid,
		.type = response.event,
		.status = (int32_t)response.status,
	};
	return ret;
}
