#include "daemon/util/alloc.h"

#include <stdlib.h>
#include <string.h>

void *must(void *pointer)
{
	if (!pointer) {
		log_error("out of memory");
		abort();
	}
	return pointer;
}

void must_succeed(int status)
{
	if (status < 0) {
		log_error("cannot go on: %s", strerror(-status));
		abort();
	}
}
