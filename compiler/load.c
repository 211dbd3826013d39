/* Binds the entry points of NVRTC and nvJitLink. */
#include "compiler/run.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

struct binder {
	void *library;
	char version[32];
	const char *missing;
};

const char *compiler_name(enum compiler_kind kind)
{
	return kind == COMPILER_NVRTC ? "NVRTC" : "nvJitLink";
}

enum compiler_kind compiler_for(const struct request *request)
{
	return request->kind == REQUEST_COMPILE ? COMPILER_NVRTC : COMPILER_NVJITLINK;
}

/* The drop-in, if it is in this process, answers dlsym with a way back to the cache. */
extern void *cubind_dropin_unwrap(void *function) __attribute__((weak));

static bool bind_optional(const struct binder *binder, void *function, const char *name)
{
	char suffixed[80];
	void *found = dlvsym(binder->library, name, binder->version);

	if (!found) {
		/* Before 12.3, nvJitLink has these names alone. */
		snprintf(suffixed, sizeof(suffixed), "__%s_12_0", name);
		found = dlvsym(binder->library, suffixed, binder->version);
	}
	if (!found)
		found = dlsym(binder->library, name);
	if (found && cubind_dropin_unwrap)
		found = cubind_dropin_unwrap(found);
	memcpy(function, &found, sizeof(found));
	return found != NULL;
}

static void bind_required(struct binder *binder, void *function, const char *name)
{
	if (!bind_optional(binder, function, name))
		binder->missing = name;
}

static void bind_parts(struct binder *binder, struct compiler *compiler,
		       const char *const names[PART_COUNT])
{
	char size_name[64];

	for (int part = 0; part < PART_COUNT; part++) {
		if (!names[part])
			continue;
		snprintf(size_name, sizeof(size_name), "%sSize", names[part]);
		bind_optional(binder, &compiler->parts[part].size, size_name);
		bind_optional(binder, &compiler->parts[part].copy, names[part]);
	}
}

static void bind_nvrtc(struct binder *binder, struct compiler *compiler)
{
	static const char *const parts[PART_COUNT] = {
		[PART_LOG] = "nvrtcGetProgramLog",  [PART_CUBIN] = "nvrtcGetCUBIN",
		[PART_PTX] = "nvrtcGetPTX",	    [PART_LTOIR] = "nvrtcGetLTOIR",
		[PART_OPTIXIR] = "nvrtcGetOptiXIR", [PART_TILEIR] = "nvrtcGetTileIR",
	};

	bind_parts(binder, compiler, parts);
	bind_required(binder, &compiler->nvrtc.create, "nvrtcCreateProgram");
	bind_required(binder, &compiler->nvrtc.add_name, "nvrtcAddNameExpression");
	bind_required(binder, &compiler->nvrtc.compile, "nvrtcCompileProgram");
	bind_required(binder, &compiler->nvrtc.lowered_name, "nvrtcGetLoweredName");
	bind_required(binder, &compiler->nvrtc.arch_count, "nvrtcGetNumSupportedArchs");
	bind_required(binder, &compiler->nvrtc.archs, "nvrtcGetSupportedArchs");
	bind_optional(binder, &compiler->nvrtc.set_pch_heap_size, "nvrtcSetPCHHeapSize");
	bind_optional(binder, &compiler->nvrtc.install_headers, "nvrtcInstallBundledHeaders");
	bind_required(binder, &compiler->destroy, "nvrtcDestroyProgram");
}

static void bind_nvjitlink(struct binder *binder, struct compiler *compiler)
{
	static const char *const parts[PART_COUNT] = {
		[PART_LOG] = "nvJitLinkGetErrorLog",	  [PART_INFO_LOG] = "nvJitLinkGetInfoLog",
		[PART_CUBIN] = "nvJitLinkGetLinkedCubin", [PART_PTX] = "nvJitLinkGetLinkedPtx",
		[PART_LTOIR] = "nvJitLinkGetLinkedLTOIR",
	};

	bind_parts(binder, compiler, parts);
	bind_required(binder, &compiler->nvjitlink.create, "nvJitLinkCreate");
	bind_required(binder, &compiler->nvjitlink.add, "nvJitLinkAddData");
	bind_required(binder, &compiler->nvjitlink.complete, "nvJitLinkComplete");
	bind_required(binder, &compiler->destroy, "nvJitLinkDestroy");
}

bool compiler_load_builtins(const struct compiler_build *build)
{
	return !build->builtins[0] || dlopen(build->builtins, RTLD_NOW | RTLD_LOCAL);
}

int compiler_load(struct compiler *compiler, const struct compiler_build *build, struct why *why)
{
	bool nvrtc = build->kind == COMPILER_NVRTC;
	struct binder binder = { 0 };
	int (*version)(int *major, int *minor);

	*compiler = (struct compiler){ .kind = build->kind, .major = build->major };
	snprintf(binder.version, sizeof(binder.version), "%s.so.%d",
		 nvrtc ? "libnvrtc" : "libnvJitLink", build->major);
	if (compiler_load_builtins(build))
		binder.library = dlopen(build->library, RTLD_NOW | RTLD_LOCAL);
	if (!binder.library)
		why_set(why, 0, "cannot load %s: %s", compiler_name(build->kind), dlerror());
	/* After chroot, or with no free descriptor, the program's own copy needs no file. */
	if (!binder.library && compiler_is_mapped(build, false))
		binder.library = dlopen(binder.version, RTLD_NOW | RTLD_NOLOAD);
	if (!binder.library)
		return -ELIBBAD;

	if (nvrtc)
		bind_nvrtc(&binder, compiler);
	else
		bind_nvjitlink(&binder, compiler);
	if (bind_optional(&binder, &version, nvrtc ? "nvrtcVersion" : "nvJitLinkVersion"))
		version(&compiler->major, &compiler->minor);
	dlerror();

	if (binder.missing)
		return why_set(why, -ELIBBAD, "%s has no %s", build->library, binder.missing);
	if (build->builtins[0] &&
	    (compiler->major != build->major || compiler->minor != build->minor))
		return why_set(why, -ELIBBAD,
			       "%s is NVRTC %d.%d, but the builtins beside it are %s",
			       build->library, compiler->major, compiler->minor, build->builtins);
	return 0;
}
