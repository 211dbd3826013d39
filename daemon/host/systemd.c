#include "daemon/host/systemd.h"

#include "daemon/util/log.h"
#include "proto/util/io.h"
#include "proto/util/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST_PASSED_FD 3
#define PINGS_PER_PERIOD 4

/* 0 if it is unset or no number. */
static uint64_t number_in(const char *variable)
{
	const char *text = getenv(variable);
	uint64_t number;

	return text && parse_count(text, &number) ? number : 0;
}

static int socket_option(int fd, int name)
{
	int value = 0;
	socklen_t len = sizeof(value);

	return getsockopt(fd, SOL_SOCKET, name, &value, &len) == 0 ? value : -1;
}

/* listen() is not called again: clients would then see this user as their peer, and not root. */
static int take_socket(struct systemd *service, struct why *why)
{
	uint64_t count =
		number_in("LISTEN_PID") == (uint64_t)getpid() ? number_in("LISTEN_FDS") : 0;
	struct sockaddr_un address = { 0 };
	socklen_t len = sizeof(address);
	const int fd = FIRST_PASSED_FD;

	if (count == 0)
		return 0;
	if (count > 1)
		return why_set(why, -EINVAL,
			       "%" PRIu64 " sockets were passed, and cubind takes one", count);
	if (socket_option(fd, SO_DOMAIN) != AF_UNIX || socket_option(fd, SO_TYPE) != SOCK_STREAM ||
	    getsockname(fd, (struct sockaddr *)&address, &len) < 0 || address.sun_path[0] != '/')
		return why_set(why, -EINVAL,
			       "the socket that was passed is not a Unix stream socket with a path "
			       "(ListenStream=/PATH)");
	if (socket_option(fd, SO_ACCEPTCONN) != 1)
		return why_set(
			why, -EINVAL,
			"the socket that was passed is a connection; cubind needs Accept=no");
	if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 || fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
		return why_set(why, -EINVAL, "cannot use the socket that was passed: %s",
			       strerror(errno));
	memcpy(service->listen_path, address.sun_path, sizeof(address.sun_path));
	service->listen_fd = fd;
	return 0;
}

static void find_manager(struct systemd *service)
{
	const char *name = getenv("NOTIFY_SOCKET");
	struct sockaddr_un *address = &service->notify_address;

	if (!name || !*name)
		return;
	size_t len = strlen(name);
	if ((name[0] != '/' && name[0] != '@') || len >= sizeof(address->sun_path)) {
		log_warn("NOTIFY_SOCKET is not the address of a Unix socket: %s", name);
		return;
	}
	address->sun_family = AF_UNIX;
	memcpy(address->sun_path, name, len);
	if (name[0] == '@')
		address->sun_path[0] = 0;
	service->notify_len = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len);
	service->notify_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (service->notify_fd < 0)
		log_warn("cannot reach the service manager: %s", strerror(errno));
	if (!getenv("WATCHDOG_PID") || number_in("WATCHDOG_PID") == (uint64_t)getpid())
		service->watchdog_ms = number_in("WATCHDOG_USEC") / 1000;
}

void systemd_init(struct systemd *service)
{
	*service = (struct systemd){ .listen_fd = -1, .notify_fd = -1 };
}

int systemd_attach(struct systemd *service, struct why *why)
{
	int r = take_socket(service, why);

	if (r == 0)
		find_manager(service);
	return r;
}

void systemd_deinit(struct systemd *service)
{
	io_close(&service->listen_fd);
	io_close(&service->notify_fd);
	systemd_init(service);
}

void systemd_notify(const struct systemd *service, const char *state)
{
	if (service->notify_fd >= 0 &&
	    sendto(service->notify_fd, state, strlen(state), MSG_NOSIGNAL,
		   (const struct sockaddr *)&service->notify_address, service->notify_len) < 0)
		log_warn("cannot tell the service manager %s: %s", state, strerror(errno));
}

void systemd_tick(struct systemd *service, uint64_t now_ms)
{
	if (!service->watchdog_ms ||
	    now_ms - service->pinged_ms < service->watchdog_ms / PINGS_PER_PERIOD)
		return;
	service->pinged_ms = now_ms;
	systemd_notify(service, "WATCHDOG=1");
}
