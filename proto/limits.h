/* Sizes past which a request is refused. docs/limits.md lists them for users. */
#ifndef CUBIND_PROTO_LIMITS_H
#define CUBIND_PROTO_LIMITS_H

#include <stddef.h>

#define MIB ((size_t)1 << 20)

#define LIMIT_SOURCE (64 * MIB)
#define LIMIT_HEADER (64 * MIB) /* one header, in memory or on disk */
#define LIMIT_HEADERS 16384 /* in-memory headers */
#define LIMIT_OPTIONS 4096
#define LIMIT_NAMES 65536 /* name expressions */
#define LIMIT_TEXT MIB /* one option, name or name expression */
#define LIMIT_INPUTS 4096 /* link inputs */
#define LIMIT_REQUEST (512 * MIB) /* all of the above together */
#define LIMIT_RESULT (512 * MIB)
#define LIMIT_PATH 4096
#define LIMIT_LOOKUPS 262144 /* paths that one compile asks about */
#define LIMIT_TRACE (32 * MIB) /* those paths, encoded */
#define LIMIT_FRAME (LIMIT_REQUEST + LIMIT_TRACE + MIB)

#endif
