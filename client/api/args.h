/* Checks and reads what a caller gives in a public struct. */
#ifndef CUBIND_CLIENT_API_ARGS_H
#define CUBIND_CLIENT_API_ARGS_H

#include "client/api/result.h"

/* Checks that an array of strings holds no NULL. */
cubind_status args_check_texts(const char *const *texts, size_t count, const char *field);
cubind_status args_check_flags(uint32_t flags);

/*
 * Fills in the attempt's archs from `text`, which is a request's `arch`. `given` holds the
 * request's options. Asks the driver only for "native".
 */
cubind_status args_read_archs(struct attempt *attempt, const char *text,
			      const struct request *given);

/*
 * Puts "-arch=..." (unless `arch` is NULL) before the request's options and `more` after them.
 * Returns false if memory runs out.
 */
bool args_add_options(struct request *request, const struct arch *arch, const char *const *more,
		      size_t more_count, struct arena *arena);

/* Turns the -errno of a function that took `why` into a status, and sets the last error. */
cubind_status args_status(int r, const struct why *why);

/* Reads a file that a request names into the arena, with a NUL after it. */
cubind_status args_read_file(struct span *out, const char *path, size_t limit, struct arena *arena);

#endif
