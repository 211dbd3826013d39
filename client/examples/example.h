/* What the examples share. With no GPU, each says so and does all but the launch. */
#ifndef CUBIND_CLIENT_EXAMPLES_EXAMPLE_H
#define CUBIND_CLIENT_EXAMPLES_EXAMPLE_H

#include <cubind.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(cubind_status status)
{
	if (status == CUBIND_OK)
		return;
	fprintf(stderr, "%s: %s\n", cubind_status_name(status), cubind_last_error());
	exit(1);
}

static inline bool find_gpu(void)
{
	int arch;

	if (cubind_device_arch(&arch) == CUBIND_OK)
		return true;
	printf("no GPU, so nothing will be launched (%s)\n", cubind_last_error());
	return false;
}

/* A request's arch: NULL stands for the GPU at hand. */
static inline const char *arch_for(bool have_gpu)
{
	return have_gpu ? NULL : "sm_90";
}

static inline void describe(const char *name, const cubind_result *result)
{
	size_t size;

	cubind_result_data(result, CUBIND_FORMAT_AUTO, &size);
	printf("%s (%s): %s, %zu bytes\n", name, cubind_result_arch(result),
	       cubind_origin_name(cubind_result_origin(result)), size);
}

static inline void *copy_to_device(const void *host, size_t size)
{
	void *device;

	check(cubind_device_alloc(size, &device));
	check(cubind_device_copy(device, host, size, NULL));
	return device;
}

#endif
