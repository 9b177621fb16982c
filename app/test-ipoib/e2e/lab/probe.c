/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * A verbs and umad client that the lab's tests steer. Each input line is a command with NAME=VALUE
 * arguments; each answer is one line of the same form that ends in errno=N. It has one context,
 * one CQ, one region and one QP, and one thread.
 */

#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <infiniband/mlx5dv.h>
#include <infiniband/umad.h>

#define HALF (1 << 17) /* of the region: send from the first, receive into the second */
#define MAPPING (2 << 20)
#define GRH 40
#define QKEY 0xb1b
#define MAX_ENTRIES 32
#define PATIENCE_MS 30000

static char line[2048];
static struct ibv_context *context;
static struct ibv_comp_channel *channel;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_srq *srq;
static struct ibv_qp *qp;
static struct ibv_mr *mr;
static uint8_t *memory;
static int umad_port, umad_agent;

static const char *
text(const char *name)
{
	for (const char *at = strchr(line, ' '); at != NULL; at = strchr(at + 1, ' '))
		if (strncmp(at + 1, name, strlen(name)) == 0 && at[1 + strlen(name)] == '=')
			return at + 2 + strlen(name);
	return NULL;
}

static long
number(const char *name, long otherwise)
{
	const char *value = text(name);

	return value != NULL ? strtol(value, NULL, 0) : otherwise;
}

static int
bytes(const char *name, uint8_t *to, int room)
{
	const char *hex = text(name);
	int n = 0;

	for (; hex != NULL && n < room && hex[0] > ' '; hex += 2)
		to[n++] = strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16);
	return n;
}

static void
print_bytes(const char *name, const uint8_t *from, int length)
{
	printf("%s=:", name);
	for (int i = 0; i < length; i++)
		printf("%02x", from[i]);
	putchar(' ');
}

static int
made(const void *object)
{
	return object != NULL ? 0 : errno;
}

static int
model(const char *name)
{
	void (*function)(void) = dlsym(RTLD_DEFAULT, name);

	if (function == NULL)
		return ENOSYS;
	function();
	return 0;
}

static int
do_open(void)
{
	int count = 0, index = number("device", 0), error;
	struct ibv_device **devices = ibv_get_device_list(&count);

	if (devices == NULL)
		return errno;
	errno = ENODEV;
	for (int i = 0; i < count; i++)
		if (devices[i]->name[strlen("mlx5_")] == '0' + index)
			context = ibv_open_device(devices[i]);
	error = made(context);
	if (error == 0)
		printf("vectors=%d mlx5dv=%d ", context->num_comp_vectors,
		       mlx5dv_is_supported(context->device));
	ibv_free_device_list(devices);
	if (error != 0)
		return error;
	pd = ibv_alloc_pd(context);
	if (pd != NULL)
		channel = ibv_create_comp_channel(context);
	return made(channel);
}

static void
map_memory(void *at)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | (number("huge", 0) ? MAP_HUGETLB : 0);

	memory = mmap(at, MAPPING, PROT_READ | PROT_WRITE, flags | (at != NULL ? MAP_FIXED : 0), -1,
		      0);
	for (int i = 0; i < HALF; i++)
		memory[i] = i % 251;
}

static int
do_register(void)
{
	if (memory == NULL)
		map_memory(NULL);
	if (mr != NULL)
		ibv_dereg_mr(mr);
	if (number("unmapped", 0))
		mprotect(memory, HALF, PROT_NONE);
	mr = ibv_reg_mr(pd, memory, 2 * HALF, (int)number("access", IBV_ACCESS_LOCAL_WRITE));
	return made(mr);
}

static int
do_remap(void)
{
	uint8_t *old = memory;

	if (number("discard", 0))
		return madvise(memory, MAPPING, MADV_DONTNEED) < 0 ? errno : 0;
	if (number("unmap", 0))
		return munmap(memory, MAPPING) < 0 ? errno : 0;
	if (!number("move", 0)) {
		map_memory(old);
		return 0;
	}
	map_memory(NULL);
	memory = mremap(memory, MAPPING, MAPPING, MREMAP_MAYMOVE | MREMAP_FIXED, old);
	return memory == MAP_FAILED ? errno : 0;
}

static int
move(enum ibv_qp_state state, struct ibv_qp_attr attr, int mask)
{
	attr.qp_state = state;
	return ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask);
}

static int
do_start(void)
{
	struct ibv_qp_attr attr = {.port_num = 1, .pkey_index = number("pkey", 0), .qkey = QKEY};
	bool ud = qp->qp_type == IBV_QPT_UD;
	int error =
		move(IBV_QPS_INIT, attr,
		     IBV_QP_PORT | IBV_QP_PKEY_INDEX | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));

	if (error == 0 && ud)
		error = move(IBV_QPS_RTR, attr, 0);
	return error == 0 && ud ? move(IBV_QPS_RTS, attr, IBV_QP_SQ_PSN) : error;
}

static int
do_qp(void)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = number("rc", 0) ? IBV_QPT_RC : IBV_QPT_UD,
		.cap = {256, 256, number("send_entries", 2), number("receive_entries", 2), 64},
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd};

	if (number("block_own", 0)) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
		attr.create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB;
	}
	cq = ibv_create_cq(context, number("cqe", 1023), NULL, channel, number("vector", 0));
	if (cq == NULL)
		return errno;
	if (number("srq", 0)) {
		attr.srq = srq = ibv_create_srq(
			pd, &(struct ibv_srq_init_attr){.attr = {256, attr.cap.max_recv_sge, 0}});
		if (srq == NULL)
			return errno;
	}
	attr.send_cq = attr.recv_cq = cq;
	qp = ibv_create_qp_ex(context, &attr);
	if (qp == NULL)
		return errno;
	printf("qpn=%u ", qp->qp_num);
	return do_start();
}

static struct ibv_ah_attr
address(void)
{
	struct ibv_ah_attr attr = {.dlid = number("lid", 0), .port_num = 1};

	attr.is_global = bytes("gid", attr.grh.dgid.raw, sizeof(attr.grh.dgid)) != 0;
	return attr;
}

static int
do_connect(void)
{
	struct ibv_qp_attr attr = {.ah_attr = address(),
				   .path_mtu = IBV_MTU_2048,
				   .dest_qp_num = number("qpn", 0),
				   .min_rnr_timer = 12,
				   .rq_psn = 0xfffff0,
				   .sq_psn = number("psn", 0xfffff0),
				   .timeout = 10,
				   .retry_cnt = 2,
				   .rnr_retry = number("rnr_retry", 0)};
	int error = move(IBV_QPS_RTR, attr,
			 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

	return error != 0 ? error
			  : move(IBV_QPS_RTS, attr,
				 IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
					 IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

static int
do_modify(void)
{
	return move(number("state", 0), (struct ibv_qp_attr){.port_num = 1}, number("mask", 0));
}

static int
do_query(void)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = {0};
	int error = ibv_query_qp(qp, &attr, IBV_QP_STATE, &init);

	printf("state=%d ", attr.qp_state);
	return error;
}

/* Equal parts, the last one with the remainder. */
static int
split(struct ibv_sge *entries, const uint8_t *start, long length)
{
	int count = number("entries", 1);

	for (int i = 0; i < count; i++)
		entries[i] = (struct ibv_sge){
			(uintptr_t)start + number("offset", 0) + length / count * i,
			length / count + (i + 1 == count ? length % count : 0),
			mr->lkey + number("wrong_key", 0)};
	return count;
}

static int
do_receive(void)
{
	struct ibv_sge entries[MAX_ENTRIES];
	struct ibv_recv_wr wr = {.sg_list = entries}, *bad;
	int error = 0;

	wr.num_sge = split(entries, memory + HALF, number("length", 4096 + GRH));
	for (long i = number("count", 1); i > 0 && error == 0; i--)
		error = srq != NULL ? ibv_post_srq_recv(srq, &wr, &bad)
				    : ibv_post_recv(qp, &wr, &bad);
	return error;
}

static int
do_send(void)
{
	struct ibv_sge entries[MAX_ENTRIES];
	struct ibv_send_wr wr = {.sg_list = entries,
				 .opcode = IBV_WR_SEND,
				 .send_flags = IBV_SEND_SIGNALED | number("flags", 0)},
			   *bad;
	struct ibv_ah_attr to = address();
	int error = 0;

	wr.num_sge = split(entries, memory, number("length", 100));
	if (qp->qp_type == IBV_QPT_UD) {
		wr.wr.ud.ah = ibv_create_ah(pd, &to);
		if (wr.wr.ud.ah == NULL)
			return errno;
		wr.wr.ud.remote_qpn = number("qpn", 0xffffff);
		wr.wr.ud.remote_qkey = number("qkey", QKEY);
	}
	for (long i = number("count", 1); i > 0 && error == 0; i--)
		error = ibv_post_send(qp, &wr, &bad);
	if (wr.wr.ud.ah != NULL)
		ibv_destroy_ah(wr.wr.ud.ah);
	return error;
}

/* Writes the queue's first WQE by hand, with the mistakes that the arguments ask for. */
static int
do_direct(void)
{
	struct mlx5dv_qp queue = {0};
	struct mlx5dv_obj object = {.qp = {qp, &queue}};
	int error = mlx5dv_init_obj(&object, MLX5DV_OBJ_QP);
	struct mlx5_wqe_ctrl_seg *control = queue.sq.buf;
	struct mlx5_wqe_av *av = (void *)(control + 1);

	if (error != 0)
		return error;
	printf("register=%lu size=%u ", (unsigned long)queue.bf.reg, queue.bf.size);
	memset(control, 0, MLX5_SEND_WQE_BB);
	mlx5dv_set_ctrl_seg(control, number("index", 0), number("opcode", MLX5_OPCODE_SEND), 0,
			    qp->qp_num, MLX5_WQE_CTRL_CQ_UPDATE, 5, number("signature", 0), 0);
	av->key.qkey.qkey = htobe32(QKEY);
	av->dqp_dct = htobe32(number("extended", 1) * MLX5_EXTENDED_UD_AV | number("qpn", 0));
	av->rlid = htobe16(number("lid", 0));
	mlx5dv_set_data_seg((void *)(av + 1), number("length", 100), mr->lkey, (uintptr_t)memory);
	__atomic_store_n(&queue.dbrec[MLX5_SND_DBR], htobe32(number("record", 2)),
			 __ATOMIC_RELEASE);
	if (number("doorbell", 1))
		__atomic_store_n((uint64_t *)queue.bf.reg, *(uint64_t *)control, __ATOMIC_RELEASE);
	return 0;
}

static int
do_poll(void)
{
	int slot = qp->qp_type == IBV_QPT_UD ? GRH : 0, count;
	struct ibv_wc wc;

	for (int ms = 0; (count = ibv_poll_cq(cq, 1, &wc)) == 0 && ms < PATIENCE_MS; ms++)
		usleep(1000);
	if (count != 1)
		return ETIMEDOUT;
	printf("status=%d ", wc.status);
	if (wc.status != IBV_WC_SUCCESS || wc.opcode != IBV_WC_RECV)
		return 0;
	printf("length=%u lid=%u qpn=%u grh=%d intact=%d ", wc.byte_len - slot, wc.slid, wc.src_qp,
	       (wc.wc_flags & IBV_WC_GRH) != 0,
	       memcmp(memory + HALF + slot, memory, wc.byte_len - slot) == 0);
	print_bytes("slot", memory + HALF, slot);
	return 0;
}

/* Lets the model finish, then takes every completion. */
static int
do_count(void)
{
	int error = number("drain", 1) ? model("iblab_drain") : 0, sends = 0, receives = 0,
	    errors = 0, all = 0;
	struct ibv_wc wc = {0};

	while (ibv_poll_cq(cq, 1, &wc) == 1) {
		all++;
		errors += wc.status != IBV_WC_SUCCESS;
		sends += wc.status == IBV_WC_SUCCESS && wc.opcode == IBV_WC_SEND;
		receives += wc.status == IBV_WC_SUCCESS && wc.opcode == IBV_WC_RECV;
	}
	printf("completions=%d sends=%d receives=%d errors=%d ", all, sends, receives, errors);
	return error;
}

static bool
readable(int fd)
{
	bool wait = number("wait", 1);

	if (!wait)
		model("iblab_drain");
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, wait ? PATIENCE_MS : 0) == 1;
}

static int
do_event(void)
{
	struct ibv_async_event event;

	if (!readable(context->async_fd) || ibv_get_async_event(context, &event) != 0)
		return EAGAIN;
	printf("type=%d ", event.event_type);
	ibv_ack_async_event(&event);
	return 0;
}

static int
do_arm(void)
{
	return ibv_req_notify_cq(cq, number("solicited", 0));
}

static int
do_wake(void)
{
	struct ibv_cq *which;
	void *cookie;

	if (!readable(channel->fd) || ibv_get_cq_event(channel, &which, &cookie) != 0)
		return EAGAIN;
	ibv_ack_cq_events(which, 1);
	return 0;
}

static int
do_limit(void)
{
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){.srq_limit = number("limit", 0)},
			      IBV_SRQ_LIMIT);
}

static int
do_attach(void)
{
	struct ibv_ah_attr group = address();

	return (number("detach", 0) ? ibv_detach_mcast : ibv_attach_mcast)(qp, &group.grh.dgid,
									   group.dlid);
}

static int
do_destroy(void)
{
	if (number("qp", 0))
		return ibv_destroy_qp(qp);
	if (number("cq", 0))
		return ibv_destroy_cq(cq);
	if (number("mr", 0))
		return ibv_dereg_mr(mr);
	return number("pd", 0) ? ibv_dealloc_pd(pd) : ibv_close_device(context);
}

static int
do_pause(void)
{
	return model(number("resume", 0) ? "iblab_resume" : "iblab_pause");
}

/* The child stays until the input closes. */
static int
do_fork(void)
{
	pid_t child = fork();

	if (child == 0)
		_exit(poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, -1) != 1);
	return child < 0 ? errno : 0;
}

static int
do_agent(void)
{
	long methods[16 / sizeof(long)] = {number("methods", 0)};

	umad_port = umad_open_port(NULL, 0);
	if (umad_port < 0)
		return -umad_port;
	umad_agent =
		umad_register(umad_port, number("mgmt_class", 3), number("version", 2), 0, methods);
	return umad_agent < 0 ? -umad_agent : 0;
}

static int
do_mad_send(void)
{
	_Alignas(uint64_t) uint8_t buffer[sizeof(struct ib_user_mad) + 256] = {0};
	struct ib_user_mad *mad = (void *)buffer;

	bytes("mad", mad->data, 256);
	umad_set_addr(mad, number("lid", 0), 1, 0, (int)0x80010000);
	umad_set_pkey(mad, number("pkey", 0));
	mad->addr.grh_present = bytes("gid", mad->addr.gid, sizeof(mad->addr.gid)) != 0;
	return umad_send(umad_port, umad_agent, mad, 256, number("timeout", 0),
			 number("retries", 0))
		       ? errno
		       : 0;
}

static int
do_mad_receive(void)
{
	_Alignas(uint64_t) uint8_t buffer[sizeof(struct ib_user_mad) + 256];
	struct ib_user_mad *mad = (void *)buffer;
	int length = 256, ret = umad_recv(umad_port, mad, &length, PATIENCE_MS);

	if (ret < 0)
		return -ret;
	printf("status=%u lid=%u ", mad->status, be16toh(mad->addr.lid));
	print_bytes("mad", mad->data, length);
	return 0;
}

#define COMMAND(name) {#name, do_##name}

static const struct {
	const char *name;
	int (*run)(void);
} commands[] = {
	COMMAND(open),	  COMMAND(register), COMMAND(remap),	COMMAND(qp),
	COMMAND(start),	  COMMAND(connect),  COMMAND(modify),	COMMAND(query),
	COMMAND(receive), COMMAND(send),     COMMAND(direct),	COMMAND(poll),
	COMMAND(count),	  COMMAND(event),    COMMAND(arm),	COMMAND(wake),
	COMMAND(limit),	  COMMAND(attach),   COMMAND(destroy),	COMMAND(pause),
	COMMAND(fork),	  COMMAND(agent),    COMMAND(mad_send), COMMAND(mad_receive),
};

int
main(void)
{
	while (fgets(line, sizeof(line), stdin) != NULL) {
		size_t length = strcspn(line, " \n");
		int error = ENOSYS;

		for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++)
			if (strlen(commands[i].name) == length &&
			    strncmp(commands[i].name, line, length) == 0)
				error = commands[i].run();
		printf("errno=%d\n", error);
		fflush(stdout);
	}
	return 0;
}
