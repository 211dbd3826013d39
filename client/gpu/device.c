#include "client/gpu/device.h"

#include "client/util/error.h"
#include "client/gpu/driver.h"
#include "proto/util/bytes.h"

#include <stdatomic.h>

static atomic_int archs[64]; /* by device; 0 until it is known */
static atomic_int last_in_process;
static _Thread_local int last_in_thread;

static int arch_of(int device, int *number)
{
	bool kept = (size_t)device < COUNT_OF(archs);
	int major = 0, minor = 0;

	*number = kept ? atomic_load_explicit(&archs[device], memory_order_relaxed) : 0;
	if (*number)
		return 0;
	int result = driver.device_attribute(&major, DEVICE_MAJOR, device);
	if (result == 0)
		result = driver.device_attribute(&minor, DEVICE_MINOR, device);
	*number = result == 0 ? major * 10 + minor : 0;
	if (kept)
		archs[device] = *number;
	return result;
}

cubind_status device_current_arch(int *number)
{
	int device = 0;

	if (driver_lost_in_fork && last_in_process) {
		*number = last_in_thread ? last_in_thread : last_in_process;
		return CUBIND_OK;
	}
	cubind_status status = driver_start();
	if (status != CUBIND_OK)
		return status;

	int result = driver.context_device(&device);
	if (result == 0 || result == DRIVER_INVALID_CONTEXT)
		result = arch_of(result == 0 ? device : 0, number);
	if (result != 0)
		return driver_error(result, "cannot tell the GPU's arch");
	if (last_in_thread != *number)
		last_in_process = last_in_thread = *number;
	return CUBIND_OK;
}

cubind_status cubind_device_arch(int *arch)
{
	if (!arch)
		return error_set(CUBIND_E_INVALID, "arch is NULL");
	*arch = 0;
	return device_current_arch(arch);
}

cubind_status cubind_device_alloc(size_t size, void **address)
{
	if (!address)
		return error_set(CUBIND_E_INVALID, "address is NULL");
	*address = NULL;
	cubind_status status = driver_enter();
	int result = status == CUBIND_OK && size ? driver.memory_alloc(address, size) : 0;

	return result ? driver_error(result, "cannot allocate %zu bytes on the GPU", size) : status;
}

cubind_status cubind_device_free(void *address)
{
	if (!address)
		return CUBIND_OK;
	cubind_status status = driver_start();
	int result = status == CUBIND_OK ? driver.memory_free(address) : 0;

	/* Only now, as a finaliser's thread should not be given a context that it does not need. */
	if (result == DRIVER_INVALID_CONTEXT && (status = driver_enter()) == CUBIND_OK)
		result = driver.memory_free(address);
	return result ? driver_error(result, "cannot free the device address %p", address) : status;
}

cubind_status cubind_device_copy(void *to, const void *from, size_t size, void *stream)
{
	if (size && (!to || !from))
		return error_set(CUBIND_E_INVALID, "to or from is NULL");
	cubind_status status = driver_enter();
	if (status != CUBIND_OK)
		return status;

	int result = size ? driver.memory_copy(to, from, size, stream) : 0;
	return result ? driver_error(result, "cannot copy %zu bytes", size)
		      : cubind_device_wait(stream);
}

cubind_status cubind_device_wait(void *stream)
{
	cubind_status status = driver_enter();
	int result = status == CUBIND_OK ? driver.stream_wait(stream) : 0;

	return result ? driver_error(result, "the work on the stream failed") : status;
}
