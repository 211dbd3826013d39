#include "client/util/error.h"

#include "proto/util/bytes.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool have_key;
static _Thread_local bool text_lost;

static void make_key(void)
{
	have_key = pthread_key_create(&key, free) == 0;
}

static char *current_text(void)
{
	pthread_once(&key_once, make_key);
	return have_key ? pthread_getspecific(key) : NULL;
}

cubind_status error_set(cubind_status status, const char *format, ...)
{
	char *previous = current_text();
	struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	text_lost = !buf_text(&text) || !have_key || pthread_setspecific(key, text.data) != 0;
	free(text_lost ? (char *)text.data : previous);
	return status;
}

cubind_status error_no_memory(void)
{
	text_lost = true;
	return CUBIND_E_NO_MEMORY;
}

const char *cubind_last_error(void)
{
	const char *text = text_lost ? "out of memory" : current_text();

	return text ? text : "";
}

const char *cubind_status_name(cubind_status status)
{
	static const char *const names[] = {
		[CUBIND_OK] = "CUBIND_OK",
		[CUBIND_E_INVALID] = "CUBIND_E_INVALID",
		[CUBIND_E_COMPILE] = "CUBIND_E_COMPILE",
		[CUBIND_E_NO_MEMORY] = "CUBIND_E_NO_MEMORY",
		[CUBIND_E_TOOLKIT] = "CUBIND_E_TOOLKIT",
		[CUBIND_E_NO_GPU] = "CUBIND_E_NO_GPU",
		[CUBIND_E_ARCH] = "CUBIND_E_ARCH",
		[CUBIND_E_LIMIT] = "CUBIND_E_LIMIT",
		[CUBIND_E_CRASHED] = "CUBIND_E_CRASHED",
		[CUBIND_E_IO] = "CUBIND_E_IO",
		[CUBIND_E_NOT_FOUND] = "CUBIND_E_NOT_FOUND",
		[CUBIND_E_DRIVER] = "CUBIND_E_DRIVER",
		[CUBIND_E_ARGUMENTS] = "CUBIND_E_ARGUMENTS",
		[CUBIND_E_NOT_CACHED] = "CUBIND_E_NOT_CACHED",
		[CUBIND_E_TIMED_OUT] = "CUBIND_E_TIMED_OUT",
	};

	return (unsigned)status < COUNT_OF(names) ? names[status] : "CUBIND_E_UNKNOWN";
}

const char *cubind_version(void)
{
	return CUBIND_VERSION;
}

cubind_status struct_adopt(void *ours, size_t our_size, const void *theirs, const char *type_name)
{
	size_t size;

	memset(ours, 0, our_size);
	if (!theirs)
		return error_set(CUBIND_E_INVALID, "the %s is NULL", type_name);
	memcpy(&size, theirs, sizeof(size));
	if (size < 2 * sizeof(size) || size > STRUCT_SIZE_MAX || size % sizeof(size))
		return error_set(CUBIND_E_INVALID, "struct_size is %zu; set it to sizeof(%s)", size,
				 type_name);
	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return error_set(CUBIND_E_INVALID,
					 "the %s sets a field that cubind " CUBIND_VERSION
					 " does not have",
					 type_name);
	memcpy(ours, theirs, size < our_size ? size : our_size);
	memcpy(ours, &our_size, sizeof(our_size));
	return CUBIND_OK;
}
