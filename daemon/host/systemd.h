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

struct service {
	int listen_fd; /* the socket that was passed, until the server takes it; else -1 */
	char listen_path[sizeof(struct sockaddr_un)]; /* empty if none was passed */
	int notify_fd; /* -1 if nobody wants to be told */
	struct sockaddr_un notify_address;
	socklen_t notify_len;
	uint64_t watchdog_ms; /* 0 for none */
	uint64_t pinged_ms;
};

void service_init(struct service *service);
/* Reads the manager's variables. Returns 0, or -EINVAL for a socket that cannot be served. */
int service_attach(struct service *service, struct why *why);
void service_deinit(struct service *service);

/* `state` is one or more lines such as "READY=1". Never blocks. */
void service_notify(const struct service *service, const char *state);
/* Shows the watchdog that the loop is turning. */
void service_tick(struct service *service, uint64_t now_ms);

#endif
