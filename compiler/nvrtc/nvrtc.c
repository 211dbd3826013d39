#include "compiler/run.h"
#include "proto/util/path.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The values of nvrtcResult that cubind acts on. */
enum {
	OUT_OF_MEMORY = 1,
	INVALID_OPTION = 5,
	BUILTIN_FAILURE = 7,
	INTERNAL_ERROR = 11,
};

/* In the order of the descriptor's `functions`. */
struct nvrtc_api {
	int (*create)(void **program, const char *source, const char *name, int count,
		      const char *const *headers, const char *const *header_names);
	int (*add_name)(void *program, const char *expression);
	int (*compile)(void *program, int count, const char *const *options);
	int (*lowered_name)(void *program, const char *expression, const char **lowered);
	int (*arch_count)(int *count);
	int (*archs)(int *archs);
	int (*install_headers)(const char *dir, unsigned flags, const char **error); /* 13.3 */
} __attribute__((may_alias));

static const struct nvrtc_api *nvrtc_api(const struct loaded_compiler *loaded)
{
	return (const struct nvrtc_api *)loaded->functions;
}

/* Options with OPTION_OTHER are here so that their values are not taken for options. */
static const struct option_rule options[] = {
	{ "-I", FORM_JOINED, OPTION_INCLUDE_DIR },
	{ "-D", FORM_JOINED, OPTION_DEFINE },
	{ "-arch --gpu-architecture", FORM_VALUE, OPTION_ARCH },
	{ "--include-path", FORM_VALUE, OPTION_INCLUDE_DIR },
	{ "-include --pre-include", FORM_VALUE, OPTION_PRE_INCLUDE },
	{ "--define-macro", FORM_VALUE, OPTION_DEFINE },
	{ "-U", FORM_JOINED, OPTION_OTHER },
	{ "--undefine-macro", FORM_VALUE, OPTION_OTHER },
	{ "-Xptxas --ptxas-options", FORM_VALUE, OPTION_OTHER },
	{ "-G --device-debug", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "-lineinfo --generate-line-info", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "-dc --device-c", FORM_FLAG, OPTION_RELOCATABLE },
	{ "-rdc --relocatable-device-code", FORM_VALUE, OPTION_RELOCATABLE },
	{ "-ewp --extensible-whole-program", FORM_FLAG, OPTION_RELOCATABLE },
	{ "-dlto --dlink-time-opt", FORM_FLAG, OPTION_LTO },
	{ "-optix-ir --optix-ir", FORM_FLAG, OPTION_OPTIX },
	{ "--use-bundled-headers", FORM_EQUALS, OPTION_BUNDLED_HEADERS },
	{ "-pch --pch", FORM_FLAG, OPTION_PCH_HINT },
	{ "-pch-dir --pch-dir", FORM_VALUE, OPTION_PCH_HINT },
	{ "-create-pch --create-pch", FORM_VALUE, OPTION_UNCACHEABLE },
	{ "-use-pch --use-pch", FORM_VALUE, OPTION_UNCACHEABLE },
	{ "-time --time", FORM_VALUE, OPTION_UNCACHEABLE },
	{ "-fdevice-time-trace --fdevice-time-trace", FORM_VALUE, OPTION_UNCACHEABLE },
	{ NULL, FORM_FLAG, OPTION_OTHER },
};

/* NVRTC loads libnvrtc-builtins.so.MAJOR.MINOR. A wheel's libnvrtc has no minor in its name. */
static int find_builtins(struct compiler_build *build, struct why *why)
{
	const char *name = basename(build->library);
	const char *stem = strstr(name, ".alt.") ? "libnvrtc-builtins.alt" : "libnvrtc-builtins";
	char dir[PATH_MAX], wanted[64];
	int major = build->major, minor = build->minor;

	memcpy(dir, build->library, sizeof(dir));
	path_strip_last(dir);
	snprintf(wanted, sizeof(wanted), "%s.so.", stem);

	DIR *listing = build->minor < 0 ? opendir(dir) : NULL;
	if (!listing && build->minor < 0 && errno != EACCES)
		return why_set(why, -errno, "cannot list %s: %s", dir, strerror(errno));
	for (struct dirent *entry; listing && (entry = readdir(listing));) {
		int its_major, its_minor;
		version_in_name(entry->d_name, &its_major, &its_minor);
		if (text_starts_with(entry->d_name, wanted) && its_minor > minor &&
		    (build->major < 0 || its_major == build->major)) {
			major = its_major;
			minor = its_minor;
		}
	}
	if (listing)
		closedir(listing);
	if (minor < 0)
		return 0;

	build->major = major;
	build->minor = minor;
	snprintf(wanted, sizeof(wanted), "%s.so.%d.%d", stem, major, minor);
	if (path_join(build->companion, dir, wanted) < 0)
		return why_set(why, -ENAMETOOLONG, "the path of %s is too long", wanted);
	if (access(build->companion, F_OK) == 0)
		return build_id_of_companion(build->companion, &build->companion_id, why);
	build->companion[0] = 0;
	return 0;
}

/* The builtins library holds the fp16 functions, and so is part of a build. */
static int identify(struct compiler_build *build, struct why *why)
{
	int r = find_builtins(build, why);

	if (!build->companion[0])
		build->unidentified = "has no libnvrtc-builtins beside it";
	else if (!build->companion_id.len)
		build->unidentified = "has builtins with no GNU build-id";
	return r;
}

/*
 * --use-bundled-headers=DIR writes files. This has the caller's NVRTC install the headers, and puts
 * the -I options that it stands for in its place. Does nothing where NVRTC would refuse the option.
 */
static int install_headers(struct request *request, const struct compiler_build *build,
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

	const char **rewritten = arena_array(arena, 2 * request->option_count, sizeof(*rewritten));
	for (size_t cursor = 0; !arena->failed && option_next(request, &cursor, &use);) {
		if (use.role != OPTION_BUNDLED_HEADERS || !use.value_len) {
			for (size_t i = use.first; i <= use.last; i++)
				rewritten[count++] = request->options[i];
			continue;
		}
		const char *dir = arena_copy(arena, span_of(use.value, use.value_len));
		if (!dir)
			break;
		if (nvrtc_api(&loaded)->install_headers(dir, 0, NULL) != 0)
			return why_set(why, -EIO, "NVRTC cannot install its headers in %s", dir);
		rewritten[count++] = arena_printf(arena, "-I=%s", dir);
		rewritten[count++] = arena_printf(arena, "-I=%s/cccl", dir);
	}
	if (arena->failed)
		return why_set(why, -ENOMEM, "out of memory");
	request->options = rewritten;
	request->option_count = count;
	return 0;
}

static bool list_archs(const struct loaded_compiler *loaded, struct buf *out)
{
	int archs[128], count = 0;

	if (nvrtc_api(loaded)->arch_count(&count) != 0 || count > (int)COUNT_OF(archs) ||
	    nvrtc_api(loaded)->archs(archs) != 0)
		return false;
	for (int i = 0; i < count; i++)
		buf_printf(out, "%s%d", i ? " " : "", archs[i]);
	return true;
}

static void put_archs(const struct run *run)
{
	SCOPED(buf) archs = { 0 };

	if (list_archs(run->loaded, &archs))
		field_put_terminated(run->out, RESULT_TAG_ARCHS, buf_span(&archs));
	run->out->failed |= archs.failed;
}

static void put_lowered_names(const struct run *run)
{
	for (size_t i = 0; run->handle && i < run->request->name_count; i++) {
		const char *expression = run->request->names[i];
		const char *lowered = NULL;
		if (nvrtc_api(run->loaded)->lowered_name(run->handle, expression, &lowered) == 0 &&
		    lowered)
			field_put_text(run->out, RESULT_TAG_LOWERED, lowered);
		else
			field_put(run->out, RESULT_TAG_LOWERED, span_of(NULL, 0));
	}
}

static int compile(struct run *run)
{
	const struct nvrtc_api *api = nvrtc_api(run->loaded);
	const struct request *request = run->request;
	size_t count = request->item_count;
	const char **texts = arena_array(&run->arena, 2 * count + 1, sizeof(*texts));

	if (!texts)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		texts[i] = (const char *)request->items[i].data.data;
		texts[count + i] = request->items[i].name;
	}
	run_without_own_cache(run);
	run->status = api->create(&run->handle, request->source, request->name, (int)count, texts,
				  texts + count);
	for (size_t i = 0; run->status == 0 && i < request->name_count; i++)
		run->status = api->add_name(run->handle, request->names[i]);
	if (run->status == 0)
		run->status = api->compile(run->handle, (int)run->option_count, run->options);

	int r = run_put_parts(run, PART_COUNT - 1);
	put_lowered_names(run);
	if (run->status == INVALID_OPTION)
		put_archs(run);
	return r;
}

static enum failure classify(int status)
{
	if (status == OUT_OF_MEMORY)
		return FAILURE_MEMORY;
	return status == BUILTIN_FAILURE || status == INTERNAL_ERROR ? FAILURE_UNCACHEABLE : 0;
}

/* One compile also proves the toolkit. */
static int warm_up(const struct loaded_compiler *loaded, struct why *why)
{
	static const char *const arch[] = { "-arch=sm_90" };
	struct request request = { .kind = REQUEST_COMPILE,
				   .source =
					   "extern \"C\" __global__ void warm(int *p) { *p = 1; }",
				   .options = arch,
				   .option_count = COUNT_OF(arch) };
	SCOPED(buf) encoded = { 0 };
	struct result result;
	int r = compiler_run(loaded, &request, &encoded);

	if (r < 0 || result_decode(&result, buf_span(&encoded)) < 0)
		r = why_set(why, -ENOMEM, "NVRTC ran out of memory on an empty kernel");
	else if (result.status != 0 && result.status != INVALID_OPTION)
		r = why_set(why, -ELIBBAD, "NVRTC cannot compile an empty kernel: %s",
			    (const char *)result.parts[PART_LOG].data);
	return r;
}

/* The word before the first bracket after __global__, but for attributes, which begin with __. */
static struct span first_kernel(const struct request *request)
{
	const char *at = request->source ? strstr(request->source, "__global__") : NULL;

	for (struct span word; at && *at; at += word.len ? word.len : 1) {
		word = word_at(at);
		if (word.len && *text_skip_spaces(at + word.len) == '(' &&
		    !text_starts_with(at, "__"))
			return word;
	}
	return span_of("", 0);
}

const struct compiler nvrtc_compiler = {
	.name = "nvrtc",
	.title = "NVRTC",
	.kinds = 1 << REQUEST_COMPILE,
	.library = "libnvrtc",
	.options = options,
	.version = "nvrtcVersion",
	.destroy = "nvrtcDestroyProgram",
	.getters = { [PART_LOG] = "nvrtcGetProgramLog",
		     [PART_CUBIN] = "nvrtcGetCUBIN",
		     [PART_PTX] = "nvrtcGetPTX",
		     [PART_LTOIR] = "nvrtcGetLTOIR",
		     [PART_OPTIXIR] = "nvrtcGetOptiXIR",
		     [PART_TILEIR] = "nvrtcGetTileIR" },
	.functions = { "nvrtcCreateProgram", "nvrtcAddNameExpression", "nvrtcCompileProgram",
		       "nvrtcGetLoweredName", "nvrtcGetNumSupportedArchs", "nvrtcGetSupportedArchs",
		       "nvrtcInstallBundledHeaders" },
	.required = 6,
	.run = compile,
	.classify = classify,
	.name_of = first_kernel,
	.crash_hint = "when deep nesting passes the stack limit (ulimit -s)",
	.built_in_files =
		(const char *const[]){ "__nv_nvrtc_builtin_header.h", "__nv_name_map", NULL },
	.identify = identify,
	.prepare = install_headers,
	.warm_up = warm_up,
	.list_archs = list_archs,
	.name_directive = "#pragma nv_mangled_name ",
};
