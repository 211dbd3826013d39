/* Fatbins: each arch is compiled and cached by itself, and nvFatbin packs them in this process. */
#include "client/api/compile.h"

#include "client/util/error.h"
#include "client/util/process.h"
#include "proto/util/dynlib.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

struct nvfatbin {
	int (*create)(void **handle, const char **options, size_t count);
	int (*destroy)(void **handle);
	int (*add_cubin)(void *handle, const void *code, size_t size, const char *arch,
			 const char *name);
	int (*add_ptx)(void *handle, const void *code, size_t size, const char *arch,
		       const char *name, const char *options);
	int (*add_ltoir)(void *handle, const void *code, size_t size, const char *arch,
			 const char *name, const char *options);
	int (*size)(void *handle, size_t *size);
	int (*get)(void *handle, void *out);
	const char *(*error_text)(int status);
};

static cubind_status load_nvfatbin(struct nvfatbin *api, const struct toolkit *toolkit)
{
	const struct library_symbol symbols[] = {
		{ "nvFatbinCreate", &api->create },
		{ "nvFatbinDestroy", &api->destroy },
		{ "nvFatbinAddCubin", &api->add_cubin },
		{ "nvFatbinAddPTX", &api->add_ptx },
		{ "nvFatbinAddLTOIR", &api->add_ltoir },
		{ "nvFatbinSize", &api->size },
		{ "nvFatbinGet", &api->get },
		{ "nvFatbinGetErrorString", &api->error_text },
	};
	char name[32], path[PATH_MAX];

	snprintf(name, sizeof(name), "libnvfatbin.so.%d", toolkit->builds->major);
	bool found = toolkit_find_library(toolkit, name, path) ||
		     toolkit_search_library(name, process_home(), path);
	void *library = dlopen(found ? path : name, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return error_set(CUBIND_E_TOOLKIT,
				 "a fatbin needs nvFatbin, from `pip install nvidia-nvfatbin%s` or "
				 "conda-forge's libnvfatbin: %s",
				 toolkit->builds->major == 12 ? "-cu12" : "", dlerror());
	for (size_t i = 0; i < COUNT_OF(symbols); i++) {
		void *function = dlsym(library, symbols[i].name);
		if (!function)
			return error_set(CUBIND_E_TOOLKIT, "%s has no %s", name, symbols[i].name);
		memcpy(symbols[i].slot, &function, sizeof(function));
	}
	return CUBIND_OK;
}

static int add_image(const struct nvfatbin *api, void *handle, const cubind_result *image)
{
	const char *underscore = strchr(image->arch, '_');
	const char *arch = underscore ? underscore + 1 : image->arch;
	size_t size;
	const void *code = cubind_result_data(image, CUBIND_FORMAT_AUTO, &size);

	if (image->format == CUBIND_FORMAT_PTX)
		return api->add_ptx(handle, code, size + 1, arch, "cubind", "");
	if (image->format == CUBIND_FORMAT_LTOIR)
		return api->add_ltoir(handle, code, size, arch, "cubind", "");
	return api->add_cubin(handle, code, size, arch, "cubind");
}

/* Leaves the fatbin in images[0]. */
static cubind_status pack(const struct nvfatbin *api, cubind_result **images, size_t count)
{
	void *handle = NULL, *bytes = NULL;
	const char *options[] = { "-64" };
	size_t size = 0;
	int status = api->create(&handle, options, COUNT_OF(options));

	for (size_t i = 0; status == 0 && i < count; i++)
		status = add_image(api, handle, images[i]);
	if (status == 0)
		status = api->size(handle, &size);
	if (status == 0)
		bytes = arena_array(&images[0]->served.arena, size + 1, 1);
	if (bytes)
		status = api->get(handle, bytes);
	if (handle)
		api->destroy(&handle);
	if (status != 0)
		return error_set(CUBIND_E_TOOLKIT, "nvFatbin failed: %s", api->error_text(status));
	images[0]->fatbin = span_of(bytes, size);
	return bytes ? CUBIND_OK : error_no_memory();
}

/* Each arch may have included files of its own. */
static void merge_headers(cubind_result *whole, const cubind_result *part)
{
	struct arena *arena = &whole->served.arena;
	size_t count = whole->header_count;
	const char **all =
		whole->headers && part->headers
			? arena_array(arena, count + part->header_count + 1, sizeof(*all))
			: NULL;

	if (all)
		memcpy(all, whole->headers, count * sizeof(*all));
	for (size_t i = 0, j; all && !arena->failed && i < part->header_count; i++) {
		for (j = 0; j < count && strcmp(all[(i + j) % count], part->headers[i]) != 0;)
			j++;
		if (j == count)
			all[whole->header_count++] = arena_text(arena, part->headers[i]);
	}
	whole->headers = all;
}

/* images[0] becomes the whole. It counts as compiled if any part was. */
static cubind_status merge(cubind_result **images, size_t count)
{
	cubind_result *whole = images[0];
	struct arena *arena = &whole->served.arena;

	for (size_t i = 1; i < count; i++) {
		const cubind_result *part = images[i];
		whole->arch = arena_printf(arena, "%s,%s", whole->arch, part->arch);
		if (!strstr(whole->log, part->log))
			result_add_to_log(whole, "%s", part->log);
		whole->id = NULL;
		merge_headers(whole, part);
		whole->served.result.micros += part->served.result.micros;
		if (part->served.origin == ORIGIN_COMPILED ||
		    part->served.origin == ORIGIN_IN_PROCESS) {
			whole->served.origin = part->served.origin;
			whole->bypass_reason = arena_text(arena, part->bypass_reason);
		}
	}
	for (int part = PART_CUBIN; count > 1 && part < PART_COUNT; part++)
		whole->served.result.parts[part] = span_of("", 0);
	whole->format = CUBIND_FORMAT_FATBIN;
	return arena->failed ? error_no_memory() : CUBIND_OK;
}

cubind_status fatbin_compile(const cubind_request *request, const struct attempt *attempt,
			     const struct toolkit *toolkit, cubind_result **result)
{
	cubind_request requests[ARCH_LIST_MAX];
	cubind_result *images[ARCH_LIST_MAX] = { 0 };
	cubind_status statuses[ARCH_LIST_MAX];
	struct arch_text archs[ARCH_LIST_MAX];
	size_t count = attempt->arch_count ? (size_t)attempt->arch_count : 1, kept = 0;
	struct nvfatbin api;

	cubind_status status = load_nvfatbin(&api, toolkit);
	if (status != CUBIND_OK)
		return status;
	for (size_t i = 0; i < count; i++) {
		requests[i] = *request;
		requests[i].emit = CUBIND_FORMAT_AUTO;
		if (attempt->arch_count) {
			archs[i] = arch_format(attempt->archs[i]);
			requests[i].arch = archs[i].text;
		}
	}

	status = cubind_compile_many(requests, count, images, statuses);
	while (status == CUBIND_E_COMPILE && statuses[kept] == CUBIND_OK)
		kept++;
	if (status == CUBIND_OK)
		status = pack(&api, images, count);
	if (status == CUBIND_OK)
		status = merge(images, count);
	for (size_t i = 0; i < count; i++) {
		if (i == kept && (status == CUBIND_OK || status == CUBIND_E_COMPILE))
			*result = images[i];
		else
			cubind_result_free(images[i]);
	}
	return status;
}
