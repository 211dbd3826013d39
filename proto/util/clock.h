/* The time, in microseconds. */
#ifndef CUBIND_PROTO_UTIL_CLOCK_H
#define CUBIND_PROTO_UTIL_CLOCK_H

#include <stdint.h>

uint64_t monotonic_us(void);
/* Since 1970. */
int64_t wall_clock_us(void);

#endif
