#include "client/api/args.h"

#include "client/gpu/device.h"
#include "client/util/error.h"
#include "compiler/options.h"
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

cubind_status args_read_archs(struct attempt *attempt, const char *text,
			      const struct request *given)
{
	bool in_options = option_find(given, OPTION_ARCH, NULL);
	struct why why;

	if ((!text || !*text) && in_options)
		return CUBIND_OK;
	int count = arch_parse_list(attempt->archs, text && *text ? text : "native", &why);
	if (count < 0)
		return args_status(count, &why);
	if (count > 1 && in_options)
		return error_set(CUBIND_E_INVALID,
				 "a list of archs cannot go with an -arch option");

	attempt->arch_count = count;
	for (int i = 0; i < count; i++) {
		if (attempt->archs[i].number)
			continue;
		cubind_status status =
			attempt->gpu ? CUBIND_OK : device_current_arch(&attempt->gpu);
		if (status != CUBIND_OK)
			return error_set(status,
					 "%s; to compile without a GPU, give an arch such as sm_90",
					 cubind_last_error());
		attempt->archs[i].number = attempt->gpu;
		attempt->native = count == 1 && !in_options;
	}
	return CUBIND_OK;
}

bool args_add_options(struct request *request, const struct arch *arch, const char *const *more,
		      size_t more_count, struct arena *arena)
{
	const char **options =
		arena_array(arena, request->option_count + more_count + 1, sizeof(*options));
	char *arch_option = arena_array(arena, sizeof("-arch=") + sizeof(struct arch_text), 1);
	size_t count = 0;

	if (!options || !arch_option)
		return false;
	if (arch) {
		stpcpy(stpcpy(arch_option, "-arch="), arch_format(*arch).text);
		options[count++] = arch_option;
	}
	for (size_t i = 0; i < request->option_count; i++)
		options[count++] = request->options[i];
	for (size_t i = 0; i < more_count; i++)
		options[count++] = more[i];
	request->options = options;
	request->option_count = count;
	return true;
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
	SCOPED(buf) contents = { 0 };
	struct stat st;
	int r = -EFBIG;

	if (stat(path, &st) < 0 || (uint64_t)st.st_size <= limit)
		r = buf_read_file(&contents, path, limit);
	*out = span_of(r == 0 ? arena_copy(arena, buf_span(&contents)) : NULL, contents.len);
	if (r == -EFBIG)
		return error_set(CUBIND_E_LIMIT, "%s is over the limit of %zu MiB", path,
				 limit / MIB);
	if (r < 0 && r != -ENOMEM)
		return error_set(CUBIND_E_IO, "cannot read %s: %s", path, strerror(-r));
	return out->data ? CUBIND_OK : error_no_memory();
}
