/* The text behind cubind_last_error. */
#ifndef CUBIND_CLIENT_UTIL_ERROR_H
#define CUBIND_CLIENT_UTIL_ERROR_H

#include "cubind.h"

#define STRUCT_SIZE_MAX 4096

/* Sets this thread's last error and returns `status`. An argument may be cubind_last_error(). */
cubind_status error_set(cubind_status status, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
cubind_status error_no_memory(void);

/*
 * Copies a caller's struct that begins with struct_size, whether it was compiled against an older
 * header or a newer. Fields that the caller lacks become zero. Fields that we lack must be zero.
 */
cubind_status struct_adopt(void *ours, size_t our_size, const void *theirs, const char *type_name);

#endif
