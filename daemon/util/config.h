/* The daemon's settings. Each is a flag, and a variable that the flag overrides. */
#ifndef CUBIND_DAEMON_UTIL_CONFIG_H
#define CUBIND_DAEMON_UTIL_CONFIG_H

#include "daemon/util/log.h"
#include "daemon/util/principal.h"
#include "proto/util/arena.h"
#include "proto/util/why.h"

#include <stdio.h>
#include <sys/types.h>

#define CONFIG_LIST_MAX 1024
/* How often each part is given a tick, in which to look at its deadlines. */
#define TICK_MS 250

struct path_list {
	const char **paths;
	size_t count;
};

/* What `--without` turns off, as bits. None of them changes a result. */
enum speedup {
	SPEEDUP_PREFIX = 1 << 0,
	SPEEDUP_SPARE = 1 << 1,
	SPEEDUP_HOT = 1 << 2,
	SPEEDUP_HOIST = 1 << 3,
	SPEEDUP_AHEAD = 1 << 4,
};

/* Paths are absolute, and NULL if unset. Durations are in milliseconds. */
struct config {
	bool system;
	bool trust_containers;
	bool on_demand;
	bool check;
	bool help;
	bool version;
	const char *dir;
	const char *socket;
	uint64_t max_size;
	uint64_t workers;
	uint64_t compile_timeout;
	uint64_t compile_memory;
	uint64_t prefix_memory;
	uint64_t prefix_timeout;
	unsigned without; /* bits of enum speedup */
	uint64_t idle_timeout; /* 0 for never */
	struct path_list toolkits;
	uint64_t user_connections;
	uint64_t user_jobs;
	uint64_t user_memory;
	struct path_list bundles;
	const char *remote; /* may hold a password: never print it */
	uint64_t remote_timeout;
	uint64_t remote_lifetime; /* 0 for no end */
	const char *remote_credentials; /* a command */
	const char *remote_headers; /* a line for each; they too may hold secrets */
	bool remote_virtual_host;
	const char *remote_cert;
	const char *remote_key;
	const char *sign_key;
	struct path_list trust_keys;
	const char *share_uids; /* numbers, with commas between; or NULL */
	enum log_level log_level;
	struct arena arena;
};

/* Returns 0 or -EINVAL. Deinit the config either way. */
int config_parse(struct config *config, int argc, char **argv, struct why *why);
/* A user of this machine. Root and the daemon's own user administer. */
struct principal config_principal_for(const struct config *config, uid_t uid);
void config_deinit(struct config *config);
void config_print_help(FILE *to);

#endif
