/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/* The checks of the adapter and its port, through verbs. */

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include <infiniband/mlx5dv.h>

#include <rte_byteorder.h>
#include <rte_pmd_ipoib.h>

#include "doctor.h"
#include "ring/hca_port.h"

/* About what 30,000 default mbufs take. */
#define PINNED_MB 64
#define FAILED_CURE "see the kernel's log; reloading its driver or a restart may bring it back"

typedef void port_visitor(struct ibv_context *context, uint8_t port,
			  const struct ibv_port_attr *attr, void *arg);

static void
visit_ports(port_visitor *visit, void *arg)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	for (struct ibv_device **device = devices; device != NULL && *device != NULL; device++) {
		struct ibv_context *context = ibv_open_device(*device);
		struct ibv_port_attr attr;

		if (context == NULL)
			continue;
		for (uint8_t port = 1; ibv_query_port(context, port, &attr) == 0; port++) {
			if (attr.link_layer != IBV_LINK_LAYER_ETHERNET)
				visit(context, port, &attr, arg);
		}
		ibv_close_device(context);
	}
	if (devices != NULL)
		ibv_free_device_list(devices);
}

struct membership_list {
	const struct subject *of;
	struct membership *at;
	unsigned int count;
};

static void
add_memberships(struct ibv_context *context, uint8_t port, const struct ibv_port_attr *attr,
		void *arg)
{
	const char *name = ibv_get_device_name(context->device);
	struct membership_list *list = arg;

	if (attr->state != IBV_PORT_ACTIVE || (list->of->port != 0 && list->of->port != port) ||
	    (list->of->ibdev[0] != '\0' && strcmp(list->of->ibdev, name) != 0))
		return;
	for (unsigned int i = 0; i < attr->pkey_tbl_len && list->count < MAX_MEMBERSHIPS; i++) {
		struct membership *m = &list->at[list->count];
		rte_be16_t entry = 0;

		ibv_query_pkey(context, port, i, &entry);
		*m = (struct membership){.port = port, .pkey = rte_be_to_cpu_16(entry)};
		snprintf(m->ibdev, sizeof(m->ibdev), "%s", name);
		list->count += (m->pkey & ~PKEY_FULL) != 0;
	}
}

unsigned int
list_memberships(const struct subject *of, struct membership *at)
{
	struct membership_list list = {of, at, 0};

	visit_ports(add_memberships, &list);
	return list.count;
}

/* As "mlx5_0 port 1 has 0xffff, 0x8001; mlx5_1 port 1 has 0x7fff". */
static void
describe_memberships(char *text, size_t size)
{
	struct membership all[MAX_MEMBERSHIPS];
	unsigned int count = list_memberships(&(struct subject){0}, all);
	FILE *out = fmemopen(text, size, "w");

	if (out == NULL)
		return;
	for (const struct membership *m = all; m < all + count; m++) {
		if (m == all || m->port != m[-1].port || strcmp(m->ibdev, m[-1].ibdev) != 0)
			fprintf(out, "%s%s port %u has %#06x", m == all ? "" : "; ", m->ibdev,
				m->port, m->pkey);
		else
			fprintf(out, ", %#06x", m->pkey);
	}
	fputs(count == 0		 ? "no port has any"
	      : count == MAX_MEMBERSHIPS ? " and maybe more"
					 : "",
	      out);
	fclose(out);
}

/* The C library makes room for all 20 bytes of sll_addr. */
static bool
read_link_address(const struct sockaddr *address, struct rte_pmd_ipoib_addr *out)
{
	const struct sockaddr_ll *link = (const struct sockaddr_ll *)address;

	if (address == NULL || address->sa_family != AF_PACKET ||
	    link->sll_hatype != ARPHRD_INFINIBAND || link->sll_halen != sizeof(*out))
		return false;
	memcpy(out, (const char *)address + offsetof(struct sockaddr_ll, sll_addr), sizeof(*out));
	return true;
}

bool
find_interface(const char *name, uint64_t guid, struct kernel_interface *found)
{
	struct rte_pmd_ipoib_addr own, broadcast;
	struct ifaddrs *all, *each;
	bool any = false;

	if (getifaddrs(&all) != 0)
		return false;
	for (each = all; each != NULL && !any; each = each->ifa_next) {
		if (!read_link_address(each->ifa_addr, &own) ||
		    !read_link_address(each->ifa_broadaddr, &broadcast))
			continue;
		snprintf(found->name, sizeof(found->name), "%s", each->ifa_name);
		found->qpn = own.qpn[0] << 16 | own.qpn[1] << 8 | own.qpn[2];
		found->pkey = broadcast.gid[4] << 8 | broadcast.gid[5];
		memcpy(&found->guid, &own.gid[8], sizeof(found->guid));
		any = name != NULL ? strcmp(name, each->ifa_name) == 0
				   : found->guid == guid && (each->ifa_flags & IFF_UP);
	}
	freeifaddrs(all);
	return any;
}

struct ibv_context *
open_adapter(const struct subject *subject)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	errno = ENODEV;
	for (struct ibv_device **device = devices; device != NULL && *device != NULL; device++) {
		if (strcmp(subject->ibdev, ibv_get_device_name(*device)) == 0)
			context = ibv_open_device(*device);
	}
	if (devices != NULL)
		ibv_free_device_list(devices);
	return context;
}

static bool
check_port(const struct subject *subject, const struct ibv_port_attr *port)
{
	report("link-layer", VERDICT_OK, NULL, "port %u is InfiniBand%s", subject->port,
	       port->flags & IBV_QPF_GRH_REQUIRED ? ", of a virtual function" : "");
	if (port->state <= IBV_PORT_DOWN)
		return report("port-state", VERDICT_PROBLEM,
			      "check the cable and the switch's port", "the link is down");
	report("port-state", VERDICT_OK, NULL, "the link is up, with an MTU of %u",
	       128u << port->active_mtu);
	if (port->state < IBV_PORT_ACTIVE)
		return report("subnet-manager", VERDICT_PROBLEM,
			      "start one: OpenSM on a host, or the switch's own",
			      "none has made the port active");
	return report("subnet-manager", VERDICT_OK, NULL,
		      "the one at LID %u has made the port active, as LID %u", port->sm_lid,
		      port->lid);
}

static bool
check_pkey(struct ibv_context *context, struct subject *subject)
{
	const char *cure =
		"add the port to the partition in the subnet manager, or name another with --pkey";
	struct ipoib_pkeys keys = {0};
	char known[400] = "";
	unsigned int found;

	ipoib_pkeys_update(context, subject->port, &subject->attr, subject->pkey, true, &keys);
	found = keys.data.pkey;
	if (found == 0) {
		subject->try_another = true;
		describe_memberships(known, sizeof(known) - 1);
		if (subject->pkey == 0)
			return report("pkey", VERDICT_PROBLEM, cure,
				      "slot 0 of the table holds no P_Key; %s", known);
		return report("pkey", VERDICT_PROBLEM, cure, "%#06x is not in the port's table; %s",
			      subject->pkey, known);
	}
	subject->pkey = found | PKEY_FULL;
	subject->pkey_index = keys.data.index;
	subject->sa_pkey_index = keys.sa.pkey != 0 ? keys.sa.index : keys.data.index;
	subject->limited = !(found & PKEY_FULL);
	if (subject->limited)
		return report("pkey", VERDICT_WARNING,
			      "make the port a full member in the subnet manager",
			      "%#06x: a limited member reaches only full members", found);
	return report("pkey", VERDICT_OK, NULL, "%#06x, a full member", found);
}

/* Privileges can lift the limit, so the adapter is asked. */
static bool
check_locked_memory(struct ibv_context *context)
{
	const size_t len = (size_t)PINNED_MB << 20;
	struct ibv_pd *pd = ibv_alloc_pd(context);
	void *memory = malloc(len);
	struct ibv_mr *mr = pd != NULL && memory != NULL
				    ? ibv_reg_mr(pd, memory, len, IBV_ACCESS_LOCAL_WRITE)
				    : NULL;
	bool pinned = mr != NULL;
	struct rlimit limit = {0};
	int error = errno;

	if (pinned)
		ibv_dereg_mr(mr);
	if (pd != NULL)
		ibv_dealloc_pd(pd);
	free(memory);
	if (pinned)
		return report("locked-memory", VERDICT_OK, NULL, "%u MB can be registered",
			      PINNED_MB);
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY)
		return report("locked-memory", VERDICT_PROBLEM,
			      "check the free memory, any cgroup's limits, and the kernel's log",
			      "%u MB cannot be registered (%s), though there is no limit",
			      PINNED_MB, strerror(error));
	return report(
		"locked-memory", VERDICT_PROBLEM,
		"run 'ulimit -l unlimited', after allowing it in limits.conf or with LimitMEMLOCK=",
		"%u MB cannot be registered (%s); the limit is %llu KiB", PINNED_MB,
		strerror(error), (unsigned long long)limit.rlim_cur / 1024);
}

static bool
report_closed(const struct subject *subject, int error)
{
	if (ipoib_fit_of_error(error) == IPOIB_FIT_DENIED)
		return report(
			"adapter", VERDICT_PROBLEM,
			"check the permissions of /dev/infiniband/uverbs*, and in a container pass the device in",
			"%s cannot be opened: %s", subject->ibdev, strerror(error));
	return report("adapter", VERDICT_PROBLEM, FAILED_CURE, "%s has failed: %s", subject->ibdev,
		      strerror(error));
}

static bool
examine(struct subject *subject, bool ethernet)
{
	struct ibv_context *context = open_adapter(subject);
	struct ibv_device_attr attr;
	bool usable;
	int error;

	if (context == NULL)
		return report_closed(subject, errno);
	subject->mlx5 = mlx5dv_is_supported(context->device);
	error = ibv_query_device(context, &attr)
			?: ibv_query_port(context, subject->port, &subject->attr);
	if (error != 0) {
		ibv_close_device(context);
		return report_closed(subject, abs(error));
	}
	report("adapter", VERDICT_OK, NULL, "%s, part %u, firmware %s: %s datapath", subject->ibdev,
	       attr.vendor_part_id, attr.fw_ver, subject->mlx5 ? "direct" : "verbs");
	ibv_query_gid(context, subject->port, 0, &subject->gid);
	if (ethernet)
		usable = report("link-layer", VERDICT_PROBLEM,
				"use net_mlx5, or switch the port to InfiniBand with mstconfig",
				"port %u is in Ethernet mode", subject->port);
	else
		usable = check_port(subject, &subject->attr) && check_pkey(context, subject);
	usable &= check_locked_memory(context);
	ibv_close_device(context);
	return usable;
}

struct interface_search {
	struct kernel_interface interface;
	char cure[160];
};

static void
match_interface(struct ibv_context *context, uint8_t port,
		const struct ibv_port_attr *attr __rte_unused, void *arg)
{
	struct interface_search *search = arg;
	union ibv_gid gid;

	if (ibv_query_gid(context, port, 0, &gid) == 0 &&
	    gid.global.interface_id == search->interface.guid)
		snprintf(search->cure, sizeof(search->cure),
			 "name its adapter: --ibdev %s --port %u --pkey %#06x",
			 ibv_get_device_name(context->device), port, search->interface.pkey);
}

static bool
report_missing(const char *name)
{
	struct interface_search search = {.cure = "ibv_devices lists the names"};
	char address[32];

	if (!find_interface(name, 0, &search.interface) &&
	    find_withdrawn_adapter(address, sizeof(address)))
		return report("adapter", VERDICT_PROBLEM, FAILED_CURE,
			      "the one at %s has failed, or is in another network namespace",
			      address);
	if (name[0] == '\0')
		return report(
			"adapter", VERDICT_PROBLEM,
			"load ib_uverbs and the adapter's kernel driver, and install ibverbs-providers",
			"none was found");
	if (!find_interface(name, 0, &search.interface))
		return report("adapter", VERDICT_PROBLEM, search.cure, "none is named %s", name);
	visit_ports(match_interface, &search);
	return report("adapter", VERDICT_PROBLEM, search.cure,
		      "%s is a network interface, not an adapter", name);
}

bool
check_adapter(struct subject *subject)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ipoib_port_choice choice =
		ipoib_port_choose(devices, subject->ibdev, subject->port, subject->pkey);

	if (choice.device != NULL) {
		snprintf(subject->ibdev, sizeof(subject->ibdev), "%s",
			 ibv_get_device_name(choice.device));
		subject->port = choice.port;
	}
	if (devices != NULL)
		ibv_free_device_list(devices);
	switch (choice.fit) {
	case IPOIB_FIT_NO_DEVICE:
		return report_missing(subject->ibdev);
	case IPOIB_FIT_NO_PORT:
		return report("adapter", VERDICT_PROBLEM, "ibstat lists its ports",
			      "%s has no port %u", subject->ibdev, subject->port);
	case IPOIB_FIT_FAILED:
	case IPOIB_FIT_DENIED:
		return report_closed(subject, choice.error);
	default:
		return examine(subject, choice.fit == IPOIB_FIT_ETHERNET);
	}
}
