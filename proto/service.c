#include "proto/service.h"

#include "proto/util/io.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define MARKS_MAX 1000

static bool name_mark(char path[PATH_MAX], const char *dir, const char *service)
{
	return snprintf(path, PATH_MAX, "%s/" SERVICE_MARKS "/%016" PRIx64, dir,
			text_hash(service)) < PATH_MAX;
}

bool service_is_marked(const char *dir, const char *service)
{
	char path[PATH_MAX];

	return name_mark(path, dir, service) && access(path, F_OK) == 0;
}

void service_mark(const char *dir, const char *service)
{
	char path[PATH_MAX];

	if (name_mark(path, dir, service) && !service_is_marked(dir, service))
		io_close(&(int){ io_create_among_latest(path, MARKS_MAX, UINT64_MAX) });
}
