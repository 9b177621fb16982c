/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * All that is known of QEMU. Its x-pci-proxy-dev forwards accesses to configuration space and to
 * the BAR, and shares the guest's memory. It has no MSI-X, so such a message is written through
 * the qtest protocol.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/pci_regs.h>

#include "device.h"

#define MSIX_CAPABILITY 0x40
#define MAX_DESCRIPTORS 8

enum request_type {
	SHARE_MEMORY,
	REPLY,
	CONFIG_WRITE,
	CONFIG_READ,
	BAR_WRITE,
	BAR_READ,
	SET_IRQFD,
	RESET_DEVICE
};

struct header {
	int type;
	size_t size;
};

union body {
	struct {
		uint32_t address, value, size;
	} config;
	struct {
		uint64_t address;
		uint8_t data[8];
		uint32_t size;
	} bar;
	uint8_t any[256];
};

static int proxy_fd, qtest_fd, memory_fd = -1;
static uint8_t *memory;
static size_t memory_size;
static uint8_t config[PCI_CFG_SPACE_SIZE], writable[PCI_CFG_SPACE_SIZE];

static void
define_config(unsigned int offset, uint32_t value, uint32_t mask)
{
	memcpy(config + offset, &value, sizeof(value));
	memcpy(writable + offset, &mask, sizeof(mask));
}

void
qemu_connect(int proxy, int qtest, bool virtual_function)
{
	proxy_fd = proxy;
	qtest_fd = qtest;
	define_config(PCI_VENDOR_ID, (0x1017 + virtual_function) << 16 | 0x15b3, 0);
	define_config(PCI_COMMAND, PCI_STATUS_CAP_LIST << 16,
		      PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE);
	define_config(PCI_CLASS_REVISION, 0x0207 << 16, 0);
	define_config(PCI_BASE_ADDRESS_0, 0, -BAR_SIZE); /* the proxy cannot size a 64-bit BAR */
	define_config(PCI_SUBSYSTEM_VENDOR_ID, 7 << 16 | 0x15b3, 0);
	define_config(PCI_CAPABILITY_LIST, MSIX_CAPABILITY, 0);
	define_config(MSIX_CAPABILITY, (VECTORS - 1) << 16 | PCI_CAP_ID_MSIX,
		      (uint32_t)(PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL) << 16);
	define_config(MSIX_CAPABILITY + PCI_MSIX_TABLE, MSIX_TABLE, 0);
	define_config(MSIX_CAPABILITY + PCI_MSIX_PBA, MSIX_PENDING, 0);
}

uint8_t *
guest_memory(uint64_t address, size_t length)
{
	return address < memory_size && length <= memory_size - address ? memory + address : NULL;
}

bool
guest_map(void *to, uint64_t address, size_t length)
{
	return guest_memory(address, length) != NULL &&
	       mmap(to, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory_fd,
		    (off_t)address) != MAP_FAILED;
}

/* With less than 3 GB, an address of the guest is an offset in its one file. */
static void
take_descriptor(int fd, enum request_type type)
{
	struct stat status;

	if (type != SHARE_MEMORY || memory_fd >= 0 || fstat(fd, &status) < 0) {
		close(fd);
		return;
	}
	memory_fd = fd;
	memory = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	memory_size = memory != MAP_FAILED ? status.st_size : 0;
}

/* The device ends with QEMU. */
static enum request_type
read_request(union body *body)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(MAX_DESCRIPTORS * sizeof(int))];
	struct header header;
	struct iovec part = {&header, sizeof(header)};
	struct msghdr message = {.msg_iov = &part,
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};
	const struct cmsghdr *passed;

	if (recvmsg(proxy_fd, &message, MSG_WAITALL) != sizeof(header) ||
	    header.size > sizeof(*body) ||
	    (header.size != 0 &&
	     recv(proxy_fd, body, header.size, MSG_WAITALL) != (ssize_t)header.size))
		exit(0);
	passed = CMSG_FIRSTHDR(&message);
	for (size_t i = 0; passed != NULL && CMSG_LEN(i * sizeof(int)) < passed->cmsg_len; i++)
		take_descriptor(((const int *)CMSG_DATA(passed))[i], header.type);
	return header.type;
}

void
qemu_reply(uint64_t value)
{
	struct {
		struct header header;
		uint64_t value;
	} reply = {{REPLY, sizeof(value)}, value};

	if (send(proxy_fd, &reply, sizeof(reply), MSG_NOSIGNAL) != sizeof(reply))
		exit(0);
}

static uint32_t
access_config(uint32_t address, uint32_t size, uint32_t value, bool write)
{
	uint32_t result = 0;

	for (uint32_t i = 0, at = address; i < size && i < sizeof(value) && at < sizeof(config);
	     i++, at++) {
		if (write)
			config[at] ^= (config[at] ^ value >> 8 * i) & writable[at];
		result |= (uint32_t)config[at] << 8 * i;
	}
	return result;
}

bool
qemu_serve(struct access *access)
{
	union body body = {.any = {0}};
	enum request_type type = read_request(&body);

	if (type == CONFIG_READ || type == CONFIG_WRITE)
		qemu_reply(access_config(body.config.address, body.config.size, body.config.value,
					 type == CONFIG_WRITE));
	else if (type == RESET_DEVICE)
		qemu_reply(0);
	if (type != BAR_READ && type != BAR_WRITE)
		return false;
	*access = (struct access){.offset = body.bar.address % BAR_SIZE,
				  .size = body.bar.size < 8 ? body.bar.size : 8,
				  .write = type == BAR_WRITE};
	memcpy(access->data, body.bar.data, sizeof(access->data));
	return true;
}

uint64_t
qemu_interrupt(uint64_t vectors, const uint8_t *table)
{
	uint32_t flags = access_config(MSIX_CAPABILITY + PCI_MSIX_FLAGS, 2, 0, false);
	char replies[4096];

	if (!(flags & PCI_MSIX_FLAGS_ENABLE) || (flags & PCI_MSIX_FLAGS_MASKALL))
		return vectors;
	/* The guest's functions share this socket. Its replies must be read, and never awaited. */
	recv(qtest_fd, replies, sizeof(replies), MSG_DONTWAIT);
	for (unsigned int vector = 0; vector < VECTORS; vector++) {
		struct {
			uint32_t address, upper_address, data, control;
		} entry;

		memcpy(&entry, table + vector * sizeof(entry), sizeof(entry));
		if (!(vectors >> vector & 1) || (entry.control & PCI_MSIX_ENTRY_CTRL_MASKBIT))
			continue;
		vectors &= ~(UINT64_C(1) << vector);
		dprintf(qtest_fd, "writel 0x%x 0x%x\n", entry.address, entry.data);
	}
	return vectors;
}
