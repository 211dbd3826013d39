/*
 * The services that have asked lately. Each one's manifest is read from the store, the bundles and
 * the remote, grows with its requests, and is written back once it has been quiet.
 */
#ifndef CUBIND_DAEMON_AHEAD_SERVICES_H
#define CUBIND_DAEMON_AHEAD_SERVICES_H

#include "daemon/ahead/manifest.h"
#include "daemon/cache/tier.h"
#include "proto/service.h"

/* Set the first three members, and initialise the list. */
struct services {
	struct tier *tier;
	struct counters *counters;
	const char *dir; /* the store's */

	struct list all; /* the longest unused first */
	size_t count;
};

struct service {
	struct services *services;
	struct list link;
	struct principal user;
	char name[SERVICE_NAME_MAX + 1];
	uint8_t key[DIGEST_SIZE];
	struct manifest manifest;
	struct blob *first_miss; /* of a worker in this start, as a MSG_COMPILE with no source */

	int64_t asked_us; /* its latest request in this start; or 0 */
	bool has_been_served; /* in this start */
	uint64_t used_ms;
	uint64_t changed_ms; /* 0 if nothing is to be saved */
	bool is_to_upload; /* once the remote's copy has been merged */
	struct slot *slot; /* while the store and the bundles are read */
	struct fetch *fetch; /* while the remote is */
	uint64_t uploaded; /* the fingerprint of the remote's copy */
};

/* The user's service of that name, if it is known; or NULL. */
struct service *services_find(struct services *services, const struct principal *user,
			      const char *name);
/* The same for a run that began at that time, made if need be. NULL if there is no work ahead. */
struct service *services_join(struct services *services, const struct principal *user,
			      const char *name, int64_t started_us);
bool service_is_reading(const struct service *service);
/* Without waiting for it to be quiet. */
void service_save(struct service *service);
/* Those that the remote's backlog does not have yet. */
size_t services_count_uploads(const struct services *services);

/* These take any request, and do nothing unless it is a service's. */
void services_note_request(struct services *services, const struct submission *submission);
void services_note_miss(struct services *services, const struct submission *submission);
/* With `counted`, returns how the variant came ahead, the first time that it is used. */
enum ahead services_note_answer(struct services *services, const struct submission *submission,
				const struct variant *variant, bool counted);
/* `service` may be NULL. */
void service_note_ahead(struct service *service, const struct variant *variant, enum ahead how);

/* Call it before the loop waits. */
void services_advance(struct services *services);
/* Saves what is unsaved, and forgets them all. Call it until it returns true. */
bool services_close(struct services *services);

#endif
