#include "compiler/nvrtc/nvrtc.h"

#include <errno.h>
#include <string.h>

static const char *include_option(const char *dir, const char *below, struct arena *arena)
{
	char *option = arena_array(arena, sizeof("-I=") + strlen(dir) + strlen(below), 1);

	if (option)
		stpcpy(stpcpy(stpcpy(option, "-I="), dir), below);
	return option;
}

int nvrtc_install_headers(struct request *request, const struct compiler_build *build,
			  struct arena *arena, struct why *why)
{
	struct loaded_compiler loaded;
	struct option_use use;
	size_t count = 0;

	if (!option_find(request, OPTION_BUNDLED_HEADERS, NULL))
		return 0;
	int r = compiler_load(&loaded, build, why);
	if (r < 0 || !nvrtc_api(&loaded)->install_headers)
		return r;

	const char **options = arena_array(arena, 2 * request->option_count, sizeof(*options));
	for (size_t cursor = 0; !arena->failed && option_next(request, &cursor, &use);) {
		if (use.role != OPTION_BUNDLED_HEADERS || !use.value_len) {
			for (size_t i = use.first; i <= use.last; i++)
				options[count++] = request->options[i];
			continue;
		}
		const char *dir = arena_copy(arena, span_of(use.value, use.value_len));
		if (!dir)
			break;
		if (nvrtc_api(&loaded)->install_headers(dir, 0, NULL) != 0)
			return why_set(why, -EIO, "NVRTC cannot install its headers in %s", dir);
		options[count++] = include_option(dir, "", arena);
		options[count++] = include_option(dir, "/cccl", arena);
	}
	if (arena->failed)
		return why_set(why, -ENOMEM, "out of memory");
	request->options = options;
	request->option_count = count;
	return 0;
}
