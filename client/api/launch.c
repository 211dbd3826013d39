/*
 * A plain launch makes one call to the driver, and takes no lock. What is rare is put off until
 * the driver has refused, except opting in to large shared memory or clusters: a refusal of that
 * kind could spoil a stream that is being captured.
 */
#include "client/util/error.h"
#include "compiler/demangle.h"
#include "client/gpu/driver.h"
#include "client/api/module.h"

#include <stdlib.h>

#define PORTABLE_CLUSTER 8

static unsigned or_one(uint32_t extent)
{
	return extent ? extent : 1;
}

/* Saturates well above any limit. */
static uint64_t volume(const uint32_t extents[3])
{
	uint64_t area = (uint64_t)or_one(extents[0]) * or_one(extents[1]);

	return area > UINT32_MAX ? area : area * or_one(extents[2]);
}

static bool has_cluster(const cubind_launch_config *config)
{
	return config->cluster[0] | config->cluster[1] | config->cluster[2];
}

static int device_of_stream(void *stream, int *device)
{
	void *context, *current;
	int result = driver.stream_context(stream, &context);

	if (result == 0)
		result = driver.context_get(&current);
	if (result == 0 && current == context)
		return driver.context_device(device);
	if (result == 0)
		result = driver.context_push(context);
	if (result != 0)
		return result;
	result = driver.context_device(device);
	driver.context_pop(&context);
	return result;
}

static int dynamic_shared_limit(const cubind_kernel *kernel, int device, int *limit)
{
	int whole = 0, fixed = 0;
	int result = driver.device_attribute(&whole, DEVICE_MAX_SHARED_OPT_IN, device);

	if (result == 0)
		result = driver.kernel_get(&fixed, KERNEL_STATIC_SHARED, kernel->handle, device);
	*limit = whole - fixed;
	return result;
}

/* Asks for the most there is, so that threads with different needs cannot lower each other's. */
static int opt_in(cubind_kernel *kernel, const cubind_launch_config *config)
{
	bool shared = config->shared_bytes > kernel->shared_unasked;
	bool clusters = volume(config->cluster) > PORTABLE_CLUSTER;
	int device = 0, limit = 0;
	int result = shared || clusters ? device_of_stream(config->stream, &device) : 0;
	uint64_t bit = device < 64 ? (uint64_t)1 << device : 0;

	if (result == 0 && shared && !(kernel->large_shared & bit)) {
		result = dynamic_shared_limit(kernel, device, &limit);
		if (result == 0)
			result = driver.kernel_set(KERNEL_MAX_DYNAMIC_SHARED, limit, kernel->handle,
						   device);
		kernel->large_shared |= result == 0 ? bit : 0;
	}
	if (result == 0 && clusters && !(kernel->large_clusters & bit)) {
		result = driver.kernel_set(KERNEL_LARGE_CLUSTERS, 1, kernel->handle, device);
		kernel->large_clusters |= result == 0 ? bit : 0;
	}
	return result;
}

static int launch_special(cubind_kernel *kernel, const cubind_launch_config *config,
			  void **arguments)
{
	struct driver_launch_attribute attributes[2];
	struct driver_launch launch = { .shared_bytes = (unsigned)config->shared_bytes,
					.stream = config->stream,
					.attributes = attributes };
	const uint32_t *cluster = config->cluster;

	for (int i = 0; i < 3; i++) {
		launch.grid[i] = or_one(config->grid[i]);
		launch.block[i] = or_one(config->block[i]);
	}
	if (config->flags & CUBIND_LAUNCH_COOPERATIVE)
		attributes[launch.attribute_count++] =
			(struct driver_launch_attribute){ LAUNCH_COOPERATIVE, { 1 } };
	if (has_cluster(config))
		attributes[launch.attribute_count++] =
			(struct driver_launch_attribute){ LAUNCH_CLUSTER,
							  { or_one(cluster[0]), or_one(cluster[1]),
							    or_one(cluster[2]) } };
	int result = opt_in(kernel, config);
	return result ? result : driver.launch_with(&launch, kernel->handle, arguments, NULL);
}

static inline int launch(cubind_kernel *kernel, const cubind_launch_config *config,
			 void **arguments)
{
	if (config->flags || has_cluster(config) || config->shared_bytes > kernel->shared_unasked)
		return launch_special(kernel, config, arguments);
	return driver.launch(kernel->handle, config->grid[0], or_one(config->grid[1]),
			     or_one(config->grid[2]), config->block[0], or_one(config->block[1]),
			     or_one(config->block[2]), (unsigned)config->shared_bytes,
			     config->stream, arguments, NULL);
}

/* The driver answers most mistakes with "invalid argument". */
static void find_cause(struct why *cause, const cubind_kernel *kernel,
		       const cubind_launch_config *config)
{
	int device, limit;

	cause->text[0] = 0;
	if (device_of_stream(config->stream, &device) != 0)
		return;
	if (driver.kernel_get(&limit, KERNEL_MAX_THREADS, kernel->handle, device) == 0 &&
	    volume(config->block) > (uint64_t)limit)
		why_set(cause, 0, "; a block of this kernel may have at most %d threads", limit);
	if (dynamic_shared_limit(kernel, device, &limit) == 0 &&
	    config->shared_bytes > (size_t)limit)
		why_set(cause, 0, "; it may have at most %d bytes of dynamic shared memory", limit);
	if (config->grid[1] > UINT16_MAX || config->grid[2] > UINT16_MAX)
		why_set(cause, 0, "; a grid's y and z may be at most %d", UINT16_MAX);
	for (int i = 0; i < 3; i++)
		if (or_one(config->grid[i]) % or_one(config->cluster[i]))
			why_set(cause, 0, "; the grid must be a multiple of the cluster");
}

static __attribute__((noinline)) cubind_status
recover(cubind_kernel *kernel, const cubind_launch_config *config, void **arguments, int result)
{
	const uint32_t *grid = config->grid, *block = config->block;
	char name[DEMANGLED_MAX];
	struct why cause;

	if (result == DRIVER_INVALID_CONTEXT) {
		cubind_status status = driver_enter();
		if (status != CUBIND_OK || (result = launch(kernel, config, arguments)) == 0)
			return status;
	}
	demangle(name, kernel->symbol);
	find_cause(&cause, kernel, config);
	cubind_status status = driver_error(
		result, "cannot launch %s with a grid of %ux%ux%u and blocks of %ux%ux%u", name,
		grid[0], or_one(grid[1]), or_one(grid[2]), block[0], or_one(block[1]),
		or_one(block[2]));
	return error_set(status, "%s%s", cubind_last_error(), cause.text);
}

cubind_status cubind_launch(cubind_kernel *kernel, const cubind_launch_config *config,
			    void **arguments)
{
	cubind_launch_config adopted;

	if (!config || config->struct_size != sizeof(*config)) {
		if (struct_adopt(&adopted, sizeof(adopted), config, "cubind_launch_config"))
			return CUBIND_E_INVALID;
		config = &adopted;
	}
	if (!kernel)
		return error_set(CUBIND_E_INVALID, "kernel is NULL");
	if (!config->grid[0] || !config->block[0])
		return error_set(CUBIND_E_INVALID, "grid[0] and block[0] must be at least 1");
	if (config->flags & ~(uint32_t)CUBIND_LAUNCH_COOPERATIVE)
		return error_set(CUBIND_E_INVALID,
				 "cubind " CUBIND_VERSION " has no launch flag %#x",
				 config->flags & ~(uint32_t)CUBIND_LAUNCH_COOPERATIVE);
	if (config->shared_bytes > INT32_MAX)
		return error_set(CUBIND_E_INVALID, "no GPU has %zu bytes of shared memory",
				 config->shared_bytes);
	if (driver_lost_in_fork)
		return driver_start();

	int result = launch(kernel, config, arguments);
	return result ? recover(kernel, config, arguments, result) : CUBIND_OK;
}

static cubind_status check_arguments(const cubind_kernel *kernel, const cubind_argument *arguments,
				     size_t count)
{
	const size_t *sizes = (const size_t *)kernel->parameter_sizes.data;
	char name[DEMANGLED_MAX];
	size_t i = 0;

	if (kernel->parameter_count < 0)
		return error_set(CUBIND_E_DRIVER,
				 "a checked launch needs a driver of CUDA 12.4 or later");
	bool counted = count == (size_t)kernel->parameter_count;
	while (counted && i < count && arguments[i].value && arguments[i].size == sizes[i])
		i++;
	if (counted && i == count)
		return CUBIND_OK;

	demangle(name, kernel->symbol);
	if (!counted)
		return error_set(CUBIND_E_ARGUMENTS, "%s takes %d argument%s, and was given %zu",
				 name, kernel->parameter_count,
				 kernel->parameter_count == 1 ? "" : "s", count);
	if (!arguments[i].value)
		return error_set(CUBIND_E_ARGUMENTS,
				 "argument %zu of %s is NULL; it must point to the value", i + 1,
				 name);
	return error_set(CUBIND_E_ARGUMENTS,
			 "argument %zu of %s takes %zu byte%s, and was given %zu", i + 1, name,
			 sizes[i], sizes[i] == 1 ? "" : "s", arguments[i].size);
}

cubind_status cubind_launch_checked(cubind_kernel *kernel, const cubind_launch_config *config,
				    const cubind_argument *arguments, size_t count)
{
	void *few[64];

	if (!kernel || (count && !arguments))
		return error_set(CUBIND_E_INVALID, "kernel or arguments is NULL");
	cubind_status status = check_arguments(kernel, arguments, count);
	if (status != CUBIND_OK)
		return status;

	void **values = count <= COUNT_OF(few) ? few : calloc(count, sizeof(*values));
	if (!values)
		return error_no_memory();
	for (size_t i = 0; i < count; i++)
		values[i] = (void *)arguments[i].value;
	status = cubind_launch(kernel, config, count ? values : NULL);
	if (values != few)
		free(values);
	return status;
}
