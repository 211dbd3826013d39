/* What the drop-in says, if CUBIND_LOG is set. */
#ifndef CUBIND_CLIENT_UTIL_LOG_H
#define CUBIND_CLIENT_UTIL_LOG_H

#include "compiler/compiler.h"

/* Writes one line whole, with control characters made harmless. Ignores errors. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* What became of one compile. `name` may be NULL. */
void log_served(const struct compiler *compiler, const char *name, enum origin origin, int status,
		uint64_t waited_us);
void log_bypass(const struct compiler *compiler, const char *name, enum bypass bypass,
		const char *reason);

#endif
