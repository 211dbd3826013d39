#include "client/api/std_headers.h"

#include "client/util/process.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define NOT_FOUND "cannot open source file \""

static char option[2 + PATH_MAX] = "-I";

static void find(void)
{
	if (!process_find_installed("include", option + 2))
		option[0] = 0;
}

const char *std_headers_option(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find);
	return option[0] ? option : NULL;
}

static bool is_supplied(const char *name)
{
	char path[PATH_MAX];
	int len = (int)strcspn(name, "\"/");

	return name[len] == '"' && std_headers_option() &&
	       snprintf(path, sizeof(path), "%s/%.*s", option + 2, len, name) < PATH_MAX &&
	       access(path, F_OK) == 0;
}

void std_headers_advise(cubind_result *result, uint32_t flags, int cuda_major)
{
	const char *name = result->served.result.status ? strstr(result->log, NOT_FOUND) : NULL;

	if (!name)
		return;
	name += strlen(NOT_FOUND);
	if (!(flags & CUBIND_STD_HEADERS) && is_supplied(name))
		result_add_to_log(
			result,
			"NVRTC has no standard headers. cubind supplies the common ones with "
			"--std-headers (CUBIND_STD_HEADERS in C, std_headers=True in Python).\n");
	else if ((flags & CUBIND_STD_HEADERS) && text_starts_with(name, "cuda/std/"))
		result_add_to_log(
			result,
			"That header is libcu++'s, and this toolkit lacks it or has an older one; "
			"`pip install nvidia-cuda-cccl%s` brings it.\n",
			cuda_major == 12 ? "-cu12" : "");
}
