#include "client/api/args.h"

#include "client/util/error.h"
#include "proto/limits.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

cubind_status args_check_texts(const char *const *texts, size_t count, const char *field)
{
	if (count && !texts)
		return error_set(CUBIND_E_INVALID, "%s is NULL, but its count is %zu", field,
				 count);
	for (size_t i = 0; i < count; i++)
		if (!texts[i])
			return error_set(CUBIND_E_INVALID, "%s[%zu] is NULL", field, i);
	return CUBIND_OK;
}

cubind_status args_check_flags(uint32_t flags)
{
	flags &= ~(uint32_t)(CUBIND_NO_DEFAULT_INCLUDES | CUBIND_REAL_PATHS | CUBIND_NO_CACHE |
			     CUBIND_BACKGROUND | CUBIND_STD_HEADERS | CUBIND_LOOKUP_ONLY);
	if (flags)
		return error_set(CUBIND_E_INVALID, "cubind " CUBIND_VERSION " has no flag %#x",
				 flags);
	return CUBIND_OK;
}

cubind_status args_status(int r, const struct why *why)
{
	if (r >= 0)
		return CUBIND_OK;
	if (r == -ENOMEM)
		return error_no_memory();
	return error_set(r == -E2BIG ? CUBIND_E_LIMIT : CUBIND_E_INVALID, "%s", why->text);
}

cubind_status args_read_file(struct span *out, const char *path, size_t limit, struct arena *arena)
{
	struct buf contents = { 0 };
	struct stat st;
	int r = -EFBIG;

	if (stat(path, &st) < 0 || (uint64_t)st.st_size <= limit)
		r = buf_read_file(&contents, path, limit);
	*out = span_of(r == 0 ? arena_copy(arena, buf_span(&contents)) : NULL, contents.len);
	buf_deinit(&contents);
	if (r == -EFBIG)
		return error_set(CUBIND_E_LIMIT, "%s is over the limit of %zu MiB", path,
				 limit / MIB);
	if (r < 0 && r != -ENOMEM)
		return error_set(CUBIND_E_IO, "cannot read %s: %s", path, strerror(-r));
	return out->data ? CUBIND_OK : error_no_memory();
}
