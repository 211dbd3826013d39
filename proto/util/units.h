/* Sizes and durations as people write them. Parsing does not depend on the locale. */
#ifndef CUBIND_PROTO_UTIL_UNITS_H
#define CUBIND_PROTO_UTIL_UNITS_H

#include <stdbool.h>
#include <stdint.h>

struct size_text {
	char text[24];
};

/* "4096", "500m", "10G", "10GB", "1.5 GiB". Every multiple is a power of 1024. */
bool parse_size(const char *text, uint64_t *bytes);
/* "30" and "0.5" are seconds; or with a unit: "250ms", "30s", "15m", "2h", "7d". */
bool parse_duration(const char *text, uint64_t *milliseconds);
/* Decimal digits alone. */
bool parse_count(const char *text, uint64_t *count);
/* A variable's value is on unless it is NULL, empty, "0", "no", "off" or "false". */
bool parse_switch(const char *text);

/* "1.5 GiB" */
struct size_text format_size(uint64_t bytes);

#endif
