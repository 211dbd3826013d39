/*
 * From a compiler call as the caller would make it to the answer that the compiler would give,
 * by way of the daemon. The public API and the drop-in both stand on this.
 */
#ifndef CUBIND_CLIENT_CACHED_H
#define CUBIND_CLIENT_CACHED_H

#include "client/resolve.h"

/* What the environment says. */
struct cached_settings {
	bool disabled;
	bool real_paths;
	const char *variable; /* one that changes what the compiler does; or NULL */
	const char *spool; /* NULL unless the process is being recorded */
	const char *tally;
};

void cached_settings_read(struct cached_settings *settings);

struct refusal {
	enum bypass bypass;
	/*
	 * Nonzero if the request itself is at fault: FAILURE_CRASHED, _TIMED_OUT, _MEMORY, _LIMIT
	 * or _INVALID. Compiling it in this process could then end the process.
	 */
	enum failure failure;
	struct why why;
};

/*
 * Returns true with the answer in `served`, real paths back in its logs; a compile error is an
 * answer. Otherwise says why the cache cannot serve. Either way, deinit `served` afterwards.
 */
bool cached_run(const struct cached_call *call, struct served *served, struct refusal *refusal);

/* Readies a call for cached_look_up, in `scratch`. Returns false if it needs cached_run. */
bool cached_prepare(struct lookup *lookup, const struct cached_call *call,
		    const struct cached_settings *settings, struct arena *scratch);
/* As exchange_look_up, and leaves what it finds as cached_run would. */
void cached_look_up(struct lookup *lookups, size_t count, const struct cached_settings *settings);

/* Counts a compile that the caller runs itself: in the tally, and in the daemon if there is one. */
void cached_count_bypass(enum bypass reason);

#endif
