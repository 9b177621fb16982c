/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The net_ipoib authors
 */

/*
 * Makes the TAP devices (main thread), and keeps them like their ports (control thread).
 *
 * They are persistent. When the router ends, however it does, they only lose their carrier: the
 * daemons see a link fail, and the next router finds the addresses and routes in place.
 */

#include <errno.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/if_tun.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/lcore.h"
#include "kernel/mirror.h"

/* Since Linux 6.1. An older kernel ignores it, and shows a carrier for a moment. */
#ifndef IFF_NO_CARRIER
#define IFF_NO_CARRIER 0x0040
#endif

struct mirror mirrors[MAX_IFACES];
static int control = -1; /* a socket, for the ioctls of any interface */

static int
set_carrier(struct mirror *mirror, bool on)
{
	mirror->carrier = on;
	return ioctl(mirror->fd, TUNSETCARRIER, &(int){on});
}

static int
set_mac(const struct iface *iface)
{
	struct ifreq request = {.ifr_hwaddr.sa_family = ARPHRD_ETHER};

	memcpy(request.ifr_hwaddr.sa_data, &iface->port->mac, RTE_ETHER_ADDR_LEN);
	return ioctl(mirrors[iface->index].fd, SIOCSIFHWADDR, &request);
}

static bool
has_own_mac(const struct iface *iface)
{
	struct ifreq request = {0};

	return ioctl(mirrors[iface->index].fd, SIOCGIFHWADDR, &request) == 0 &&
	       memcmp(request.ifr_hwaddr.sa_data, &iface->port->mac, RTE_ETHER_ADDR_LEN) == 0;
}

/* This makes the kernel answer as a router, and forwards nothing: "all" decides that. */
static void
act_as_ipv6_router(const char *name)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/sys/net/ipv6/conf/%s/forwarding", name);
	fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0 ? errno != ENOENT : write(fd, "1", 1) != 1)
		complain("cannot write 1 to %s, so IPv6 hosts may take us for a host: %s", path,
			 strerror(errno));
	if (fd >= 0)
		close(fd);
}

static int
set_up(struct ifreq *request)
{
	if (ioctl(control, SIOCGIFFLAGS, request) < 0)
		return -1;
	request->ifr_flags |= IFF_UP;
	return ioctl(control, SIOCSIFFLAGS, request);
}

static const char *
cure(int error)
{
	if (error == EPERM)
		return "; the router needs CAP_NET_ADMIN";
	if (error == EBUSY || error == EINVAL)
		return "; another program or interface has the name: choose one with --name";
	return "";
}

static int
open_mirror(const struct iface *iface)
{
	struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_NO_CARRIER};
	struct mirror *mirror = &mirrors[iface->index];
	bool is_new;

	memcpy(request.ifr_name, options.ifaces[iface->index].name, IFNAMSIZ);
	if (request.ifr_name[0] == '\0')
		snprintf(request.ifr_name, IFNAMSIZ, "gw%s", iface_text(iface->index).s);
	is_new = if_nametoindex(request.ifr_name) == 0;
	mirror->fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (mirror->fd < 0)
		return complain("/dev/net/tun: %s", strerror(errno));
	if (ioctl(mirror->fd, TUNSETIFF, &request) < 0 || set_carrier(mirror, false) < 0 ||
	    (!has_own_mac(iface) && set_mac(iface) < 0) ||
	    ioctl(mirror->fd, TUNSETPERSIST, 1) < 0 || (is_new && set_up(&request) < 0))
		return complain("port %s: cannot make the interface %s: %s%s",
				iface_text(iface->index).s, request.ifr_name, strerror(errno),
				cure(errno));
	mirror->ifindex = if_nametoindex(request.ifr_name);
	act_as_ipv6_router(request.ifr_name);
	printf("port %s: mirrored as %s\n", iface_text(iface->index).s, request.ifr_name);
	return 0;
}

int
mirrors_open(void)
{
	control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (control < 0)
		return complain("cannot make a socket: %s", strerror(errno));
	for (unsigned int i = 0; i < MAX_IFACES; i++)
		mirrors[i].fd = -1;
	FOREACH_IFACE(iface) {
		if (open_mirror(iface) < 0)
			return -EINVAL;
	}
	return 0;
}

void
mirrors_close(void)
{
	if (control < 0)
		return;
	FOREACH_IFACE(iface) {
		if (mirrors[iface->index].fd >= 0)
			close(mirrors[iface->index].fd);
	}
	close(control);
}

/* The operator may lower a mirror's MTU. That holds until the port's changes, or a restart. */
static void
agree_on_mtu(struct iface *iface, struct ifreq *request, uint16_t most)
{
	struct mirror *mirror = &mirrors[iface->index];

	if (ioctl(control, SIOCGIFMTU, request) < 0)
		return;
	if (most == mirror->mtu && request->ifr_mtu > most)
		complain("%s cannot have an MTU of %d: its port has %u; see --mtu",
			 request->ifr_name, request->ifr_mtu, most);
	if (most != mirror->mtu || request->ifr_mtu > most) {
		request->ifr_mtu = mirror->mtu = most;
		if (ioctl(control, SIOCSIFMTU, request) < 0)
			complain("cannot set the MTU of %s: %s", request->ifr_name,
				 strerror(errno));
		/* Below 1,280 the kernel forgets the interface's IPv6 settings. */
		act_as_ipv6_router(request->ifr_name);
	}
	if (atomic_exchange(&iface->max_mtu, request->ifr_mtu) != request->ifr_mtu)
		paths_invalidate();
}

static int
update(struct iface *iface)
{
	struct mirror *mirror = &mirrors[iface->index];
	uint32_t wanted = options.ifaces[iface->index].mtu;
	bool up = iface->port->up;
	/* Without a link, an IPoIB port's MTU is a guess. */
	uint16_t most = !up	      ? mirror->mtu
			: wanted != 0 ? RTE_MIN(wanted, (uint32_t)iface->port->mtu)
				      : iface->port->mtu;
	struct ethtool_value link = {.cmd = ETHTOOL_GLINK};
	struct ifreq request = {0};

	if (!atomic_exchange(&mirror->changed, false) && up == mirror->carrier &&
	    most == mirror->mtu)
		return 0;
	if (ioctl(mirror->fd, TUNGETIFF, &request) < 0)
		return complain("the interface of port %s has been deleted",
				iface_text(iface->index).s);
	if (!has_own_mac(iface) && set_mac(iface) == 0)
		complain("%s must keep the MAC of its port, and has it again", request.ifr_name);
	if (most != 0)
		agree_on_mtu(iface, &request, most);
	if (up != mirror->carrier) {
		set_carrier(mirror, up);
		/* Asking makes a recent Linux tell the daemons at once, and not within a second. */
		request.ifr_data = (void *)&link;
		ioctl(control, SIOCETHTOOL, &request);
	}
	return 0;
}

int
mirrors_update(void)
{
	FOREACH_IFACE(iface) {
		if (update(iface) < 0)
			return -ENODEV;
	}
	return 0;
}

struct iface *
mirrored_iface(unsigned int ifindex)
{
	FOREACH_IFACE(iface) {
		if (mirrors[iface->index].ifindex == ifindex)
			return iface;
	}
	return NULL;
}
