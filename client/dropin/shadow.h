/*
 * The program always holds real handles. Beside each lies a shadow: what the program has asked of
 * it, and the cache's answer. While the cache answers, the real handle falls behind. Before any
 * call that the shadow cannot answer exactly, the real handle catches up, by doing the work that
 * it was spared; from then on its work goes straight through.
 *
 * As with the handle itself, several threads may read a shadow at once, and only one change it.
 */
#ifndef CUBIND_CLIENT_DROPIN_SHADOW_H
#define CUBIND_CLIENT_DROPIN_SHADOW_H

#include "client/dropin/library.h"

#include <pthread.h>

#define LOG_PARTS (1U << PART_LOG | 1U << PART_INFO_LOG)

struct shadow {
	void *handle;
	struct library *library;
	struct request request;
	struct arena arena; /* holds what the request points to, but for `grown` */
	struct buf grown; /* the array of name expressions, or of link inputs */

	struct rpc_reply served;
	atomic_uint held; /* a bit for each enum result_part that `served` answers for */

	pthread_mutex_t catching_up;
	void (*_Atomic replay)(struct shadow *shadow); /* NULL unless the real handle is behind */
	void *skipped; /* the real compile or link function that the cache answered for; or NULL */
	struct buf refused; /* the real getters that failed in the cache, for the replay to call */
	enum bypass bypass; /* nonzero once work goes straight through */
	const char *reason;

	void *state; /* its front end's; zeroed at first */
};

/* NULL without memory; the handle's work then goes straight through. */
struct shadow *shadow_new(void *handle, struct library *library, enum request_kind kind);
/* Accepts NULL. */
void shadow_free(struct shadow *shadow);
/* Takes any value, and returns NULL unless it is a live handle that has a shadow. */
struct shadow *shadow_find(void *handle);

/* Copies the call's second and third arguments, the options; or steps aside and returns false. */
bool shadow_set_options(struct shadow *shadow, const struct call *call);

/* Copies an input into the request, with a NUL after it; or steps aside and returns false. */
bool shadow_add_input(struct shadow *shadow, uint32_t type, struct span data, const char *name);
/* Puts the request to the cache. If that cannot answer, steps aside and returns false. */
bool shadow_ask(struct shadow *shadow);
bool shadow_holds(const struct shadow *shadow, enum result_part part);

/*
 * For a call that changes no output. Those that the shadow holds are still served: the program may
 * have their sizes already, and a replay, which sees real paths, may give others.
 */
void shadow_catch_up(struct shadow *shadow, enum bypass bypass, const char *reason);
/* For any other call: the real handle alone answers from now on. */
void shadow_step_aside(struct shadow *shadow, enum bypass bypass, const char *reason);

/* Counts, logs and frees descriptors for a run of the compiler here. `shadow` may be NULL. */
uint64_t shadow_begin_bypass(const struct shadow *shadow, const struct library *library);
/* Adds it to the run's log, with the time since what shadow_begin_bypass has returned. */
void shadow_end_bypass(const struct shadow *shadow, const struct library *library,
		       uint64_t began_us);

#endif
