/*
 * What a service manager hands the daemon, and what it is told in return, as sd_listen_fds(3),
 * sd_notify(3) and sd_watchdog_enabled(3) describe. Without a manager, none of this does anything.
 */
#ifndef CUBIND_DAEMON_HOST_SYSTEMD_H
#define CUBIND_DAEMON_HOST_SYSTEMD_H

#include "proto/util/why.h"

#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

struct systemd {
	int listen_fd; /* the socket that was passed, until the server takes it; else -1 */
	char listen_path[sizeof(struct sockaddr_un)]; /* empty if none was passed */
	int notify_fd; /* -1 if nobody wants to be told */
	struct sockaddr_un notify_address;
	socklen_t notify_len;
	uint64_t watchdog_ms; /* 0 for none */
	uint64_t pinged_ms;
};

void systemd_init(struct systemd *service);
/* Reads the manager's variables. Returns 0, or -EINVAL for a socket that cannot be served. */
int systemd_attach(struct systemd *service, struct why *why);
void systemd_deinit(struct systemd *service);

/* `state` is one or more lines such as "READY=1". Never blocks. */
void systemd_notify(const struct systemd *service, const char *state);
/* Shows the watchdog that the loop is turning. */
void systemd_tick(struct systemd *service, uint64_t now_ms);

#endif
