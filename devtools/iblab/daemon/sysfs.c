/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Each host's part of /sys and /dev, as plain files below hosts/NAME. The preload redirects
 * there. A file is replaced whole, so a reader never sees half of it.
 */

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon.h"

/* In these, %u is the adapter's index. */
#define DEVICE "sys/class/infiniband/mlx5_%u"
#define PORT DEVICE "/ports/1"
#define UVERBS "sys/class/infiniband_verbs/uverbs%u"
#define UMAD "sys/class/infiniband_mad/umad%u"
#define ISSM "sys/class/infiniband_mad/issm%u"
#define UVERBS_NODE "dev/infiniband/uverbs%u"
#define UMAD_NODE "dev/infiniband/umad%u"
#define ISSM_NODE "dev/infiniband/issm%u"
#define SCRATCH "hosts/.new"

static void
make_parents(char *path)
{
	for (char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0777);
		*slash = '/';
	}
}

static void
locate(char *path, const struct iblab_adapter *adapter, const char *name)
{
	int n = snprintf(path, PATH_MAX, "hosts/%s/", adapter->host);

	snprintf(path + n, PATH_MAX - n, name, adapter->index);
}

static bool
holds(const char *path, const char *text, size_t length)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char old[128];
	bool same;

	if (fd < 0)
		return false;
	same = read(fd, old, sizeof(old)) == (ssize_t)length && memcmp(old, text, length) == 0;
	close(fd);
	return same;
}

__attribute__((format(printf, 3, 4))) static void
put(const struct iblab_adapter *adapter, const char *name, const char *format, ...)
{
	char path[PATH_MAX], text[128];
	va_list args;
	int fd, length;

	va_start(args, format);
	length = vsnprintf(text, sizeof(text) - 1, format, args);
	va_end(args);
	text[length++] = '\n';
	locate(path, adapter, name);
	if (holds(path, text, length))
		return;
	fd = open(SCRATCH, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	if (fd < 0 || write(fd, text, length) != length) {
		perror(path);
	} else if (rename(SCRATCH, path) < 0) {
		make_parents(path);
		if (rename(SCRATCH, path) < 0)
			perror(path);
	}
	if (fd >= 0)
		close(fd);
}

static void
put_hex_groups(const struct iblab_adapter *adapter, const char *name, const uint8_t *bytes,
	       size_t length)
{
	char text[48];
	int n = 0;

	for (size_t i = 0; i < length; i += 2)
		n += snprintf(text + n, sizeof(text) - n, ":%02x%02x", bytes[i], bytes[i + 1]);
	put(adapter, name, "%s", text + 1);
}

static void
drop(const struct iblab_adapter *adapter, const char *name)
{
	char path[PATH_MAX];

	locate(path, adapter, name);
	remove_tree(path);
}

static void
put_identity(const struct iblab_adapter *a)
{
	bool ethernet = a->kind == IBLAB_KIND_ETHERNET, vf = a->kind == IBLAB_KIND_VIRTUAL;

	put(a, DEVICE "/node_type", "1: CA");
	put(a, DEVICE "/node_desc", "%s mlx5_%u", a->host, a->index);
	put_hex_groups(a, DEVICE "/node_guid", a->port.gid + 8, 8);
	put_hex_groups(a, DEVICE "/sys_image_guid", a->port.gid + 8, 8);
	put(a, DEVICE "/fw_ver", "16.35.0");
	put(a, DEVICE "/hw_rev", "0x0");
	put(a, DEVICE "/hca_type", "MT%d", 4119 + vf);
	put(a, DEVICE "/board_id", "IBLAB");
	put(a, DEVICE "/device/modalias", "pci:v000015B3d0000%Xsv000015B3sd00000007bc02sc07i00",
	    4119 + vf);
	put(a, DEVICE "/device/numa_node", "-1");
	put(a, PORT "/link_layer", ethernet ? "Ethernet" : "InfiniBand");
	put(a, PORT "/rate", "40 Gb/sec (4X QDR)");
	put(a, PORT "/lid_mask_count", "0");
	put(a, PORT "/has_smi", "%d", a->kind == IBLAB_KIND_PHYSICAL);
	put(a, PORT "/hw_counters/lifespan", "12");
	put(a, PORT "/hw_counters/out_of_buffer", "0"); /* the preload serves its reads */
	put_hex_groups(a, PORT "/gids/0", a->port.gid, 16);
	put(a, PORT "/gid_attrs/types/0", "IB/RoCE v1");
}

static void
put_devices(const struct iblab_adapter *a)
{
	put(a, "sys/class/infiniband_verbs/abi_version", "6");
	put(a, UVERBS "/abi_version", "1");
	put(a, UVERBS "/dev", "%d:%u", IBLAB_DEVICE_MAJOR, IBLAB_UVERBS_MINOR + a->index);
	put(a, UVERBS "/ibdev", "mlx5_%u", a->index);
	put(a, "sys/class/infiniband_mad/abi_version", "5");
	put(a, UMAD "/ibdev", "mlx5_%u", a->index);
	put(a, UMAD "/port", "1");
	put(a, ISSM "/ibdev", "mlx5_%u", a->index);
	put(a, ISSM "/port", "1");
	put(a, UVERBS_NODE, "device");
	put(a, UMAD_NODE, "device");
	put(a, ISSM_NODE, "device");
}

static void
put_modules(const struct iblab_adapter *a)
{
	bool ib_cm = false;

	for (uint32_t i = 0; i < lab.state->adapter_count; i++)
		ib_cm |= strcmp(lab.state->adapters[i].host, a->host) == 0 &&
			 lab.state->adapters[i].settings.ib_cm;
	if (ib_cm)
		put(a, "sys/module/ib_cm/initstate", "live");
	else
		drop(a, "sys/module/ib_cm");
	if (a->settings.ib_cm)
		put(a, PORT "/cm_rx_msgs/req", "0");
	else
		drop(a, PORT "/cm_rx_msgs");
}

void
sysfs_update(const struct adapter *adapter, const struct iblab_port_frame *before)
{
	static const char *const states[] = {"NOP", "DOWN", "INIT", "ARMED", "ACTIVE"};
	const struct iblab_adapter *a = adapter->shared;
	const struct iblab_port_frame *port = &a->port;
	char name[64];

	if (a->health == IBLAB_REMOVED)
		return;
	for (int i = 0; i < IBLAB_PKEYS; i++) {
		if (before != NULL && before->pkeys[i] == port->pkeys[i])
			continue;
		snprintf(name, sizeof(name), "%s/pkeys/%d", PORT, i);
		put(a, name, "0x%04x", be16toh(port->pkeys[i]));
	}
	put(a, PORT "/lid", "0x%x", be16toh(port->lid));
	put(a, PORT "/sm_lid", "0x%x", be16toh(port->sm_lid));
	put(a, PORT "/sm_sl", "%u", port->sm_sl);
	put(a, PORT "/cap_mask", "0x%08x", a->capabilities);
	put(a, PORT "/phys_state", port->phys_state == PHYS_LINK_UP ? "5: LinkUp" : "2: Polling");
	put(a, PORT "/state", "%u: %s", port->state, states[port->state]);
	if (before == NULL) {
		put_identity(a);
		put_devices(a);
		put_modules(a);
	}
}

void
sysfs_remove(const struct adapter *adapter)
{
	static const char *const names[] = {UVERBS_NODE, UMAD_NODE, ISSM_NODE, UVERBS,
					    UMAD,	 ISSM,	    DEVICE};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		drop(adapter->shared, names[i]);
}

int
sysfs_add_host(const char *host)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "hosts/%s/", host);
	make_parents(path);
	return access(path, W_OK) < 0 ? -errno : 0;
}

static int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
	(void)status;
	(void)type;
	(void)position;
	remove(path);
	return 0;
}

void
remove_tree(const char *path)
{
	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
