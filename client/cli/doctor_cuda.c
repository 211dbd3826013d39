/* Whether the toolkit, the driver and the GPUs work, and fit each other. */
#include "client/cli/doctor.h"

#include "client/gpu/driver.h"
#include "client/toolkits.h"
#include "compiler/arch.h"
#include "compiler/release.h"
#include "compiler/run.h"
#include "proto/limits.h"
#include "proto/place.h"

#include <stdlib.h>
#include <string.h>

#define OLDEST_DRIVER 12000

/* What is known of the NVRTC that was loaded. */
struct nvrtc {
	int major; /* 0 if there is none */
	int minor;
	struct buf archs; /* "75 80 86" */
};

static bool check_nvrtc(const struct toolkit *toolkit, struct nvrtc *nvrtc)
{
	struct compiler compiler;
	struct why why;

	if (compiler_load(&compiler, &toolkit->nvrtc, &why) < 0) {
		doctor_report(PROBLEM, "NVRTC", "%s", why.text);
		doctor_advise("install the toolkit again, or name another in CUBIND_TOOLKIT");
		return false;
	}
	nvrtc->major = compiler.major;
	nvrtc->minor = compiler.minor;
	compiler_list_archs(&compiler, &nvrtc->archs);
	doctor_report(FINE, "NVRTC", "%d.%d, %s", nvrtc->major, nvrtc->minor,
		      toolkit->nvrtc.library);
	return true;
}

/* Before 12.3, nvJitLink does not tell its minor version. */
static bool is_older(const struct compiler *linker, const struct nvrtc *nvrtc)
{
	return linker->minor < nvrtc->minor &&
	       RELEASE(nvrtc->major, nvrtc->minor) >= RELEASE(12, 3);
}

static bool check_linker(const struct toolkit *toolkit, const struct nvrtc *nvrtc)
{
	const char *library = toolkit->nvjitlink.library;
	struct compiler linker;
	struct why why;

	if (!toolkit->has_nvjitlink) {
		doctor_report(NOTE, "nvJitLink", "none beside NVRTC, so links will fail");
	} else if (compiler_load(&linker, &toolkit->nvjitlink, &why) < 0) {
		doctor_report(PROBLEM, "nvJitLink", "%s", why.text);
	} else if (linker.major && (linker.major != nvrtc->major || is_older(&linker, nvrtc))) {
		doctor_report(PROBLEM, "nvJitLink",
			      "%d.%d cannot link all that NVRTC %d.%d makes, %s", linker.major,
			      linker.minor, nvrtc->major, nvrtc->minor, library);
	} else {
		doctor_report(FINE, "nvJitLink", "%s", library);
		return true;
	}
	doctor_advise("install nvJitLink %d.%d beside NVRTC", nvrtc->major, nvrtc->minor);
	return false;
}

/* 13000 for the headers of CUDA 13.0; 0 if the directory does not say. */
static long version_of_headers(const char *dir)
{
	static const char definition[] = "#define CUDART_VERSION";
	struct buf header = { 0 };
	char path[PATH_MAX];
	const char *found = NULL;

	if (path_join(path, dir, "cuda_runtime_api.h") == 0 &&
	    buf_read_file(&header, path, LIMIT_HEADER) == 0 && buf_text(&header))
		found = strstr(buf_text(&header), definition);
	long version = found ? strtol(found + strlen(definition), NULL, 10) : 0;
	buf_deinit(&header);
	return version;
}

static void check_headers(const struct toolkit *toolkit, const struct nvrtc *nvrtc)
{
	if (toolkit->include_count == 0) {
		doctor_report(NOTE, "headers",
			      "none beside NVRTC, so <cuda_fp16.h> and CUB need -I");
		doctor_advise("install the CUDA runtime's and CCCL's headers beside NVRTC");
	}
	for (size_t i = 0; i < toolkit->include_count; i++) {
		const char *dir = toolkit->include_options[i] + strlen("-I");
		long version = version_of_headers(dir);
		if (!version || version / 1000 == nvrtc->major) {
			doctor_report(FINE, "headers", "%s", dir);
			continue;
		}
		doctor_report(PROBLEM, "headers",
			      "of CUDA %ld.%ld do not go with NVRTC %d.%d, in %s", version / 1000,
			      version % 1000 / 10, nvrtc->major, nvrtc->minor, dir);
		doctor_advise("install the headers of CUDA %d.%d in their place", nvrtc->major,
			      nvrtc->minor);
	}
}

static const struct toolkit *check_toolkit(struct nvrtc *nvrtc, bool *can_link)
{
	const struct toolkit *toolkit;

	if (toolkits_get(NULL, &toolkit) != CUBIND_OK) {
		doctor_report(PROBLEM, "NVRTC", "%s", cubind_last_error());
		doctor_advise("install a CUDA toolkit or NVIDIA's NVRTC wheel, and name its "
			      "directory in CUBIND_TOOLKIT");
		return NULL;
	}
	if (!check_nvrtc(toolkit, nvrtc))
		return NULL;
	*can_link = check_linker(toolkit, nvrtc);
	check_headers(toolkit, nvrtc);
	return toolkit;
}

/* Returns whether there are GPUs to look at. */
static bool start_driver(void)
{
	if (driver_start() == CUBIND_OK)
		return true;
	int result = driver.init ? driver.init(0) : DRIVER_NO_DEVICE;
	if (result == DRIVER_NO_DEVICE || result == DRIVER_STUB) {
		doctor_report(NOTE, "GPU", "%s; compiles need an arch", cubind_last_error());
	} else {
		doctor_report(PROBLEM, "driver", "%s", cubind_last_error());
		doctor_advise("if nvidia-smi fails too, reboot or install the driver again: its "
			      "library and its kernel module must be of one version");
	}
	return false;
}

static void check_driver(const struct nvrtc *nvrtc)
{
	int version = 0;

	driver.version(&version);
	int major = version / 1000, minor = version % 1000 / 10;
	if (version < OLDEST_DRIVER) {
		doctor_report(PROBLEM, "driver", "CUDA %d.%d; loading kernels needs 12.0 or later",
			      major, minor);
		doctor_advise("upgrade the driver");
		return;
	}
	if (major < nvrtc->major) {
		doctor_report(PROBLEM, "driver", "CUDA %d.%d cannot load what NVRTC %d.%d makes",
			      major, minor, nvrtc->major, nvrtc->minor);
	} else if (major == nvrtc->major && minor < nvrtc->minor) {
		doctor_report(NOTE, "driver",
			      "CUDA %d.%d loads the cubins of NVRTC %d.%d, but not its PTX", major,
			      minor, nvrtc->major, nvrtc->minor);
	} else {
		doctor_report(FINE, "driver", "CUDA %d.%d", major, minor);
		return;
	}
	doctor_advise("upgrade the driver, or name a toolkit of CUDA %d.%d in CUBIND_TOOLKIT",
		      major, minor);
}

static void add_arch(struct cuda_findings *found, int gpu, const char *known)
{
	struct arch best = { .number = gpu };

	if (known && !arch_compatible(&best, gpu, known))
		return;
	for (size_t i = 0; i < found->arch_count; i++)
		if (found->archs[i].number == best.number)
			return;
	if (found->arch_count < ARCH_LIST_MAX)
		found->archs[found->arch_count++] = best;
}

static void check_gpu(int device, const struct nvrtc *nvrtc, const char *known,
		      struct cuda_findings *found)
{
	int major = 0, minor = 0;
	char name[128] = "";
	struct arch best;

	if (driver.device_attribute(&major, DEVICE_MAJOR, device) ||
	    driver.device_attribute(&minor, DEVICE_MINOR, device)) {
		doctor_report(PROBLEM, "GPU", "%d does not answer", device);
		doctor_advise("see what nvidia-smi says of it");
		return;
	}
	if (driver.device_name)
		driver.device_name(name, (int)sizeof(name) - 1, device);
	int arch = major * 10 + minor;
	add_arch(found, arch, known);
	if (!known || arch_is_known(arch, known)) {
		doctor_report(FINE, "GPU", "%d: %s, sm_%d", device, name, arch);
	} else if (arch_compatible(&best, arch, known)) {
		doctor_report(NOTE, "GPU", "%d: %s, sm_%d, is newer than NVRTC %d.%d, and gets %s",
			      device, name, arch, nvrtc->major, nvrtc->minor,
			      arch_format(best).text);
		doctor_advise("name a later toolkit in CUBIND_TOOLKIT");
	} else {
		doctor_report(PROBLEM, "GPU", "%d: %s, sm_%d, is too old for NVRTC %d.%d", device,
			      name, arch, nvrtc->major, nvrtc->minor);
		doctor_advise("name an earlier toolkit in CUBIND_TOOLKIT");
	}
}

void doctor_check_cuda(struct cuda_findings *found)
{
	struct nvrtc nvrtc = { 0 };
	struct arch newest;
	int count = 1;

	found->toolkit = check_toolkit(&nvrtc, &found->can_link);
	const char *known = nvrtc.archs.len ? buf_text(&nvrtc.archs) : NULL;
	if (start_driver()) {
		check_driver(&nvrtc);
		if (driver.device_count)
			driver.device_count(&count);
		for (int device = 0; device < count; device++)
			check_gpu(device, &nvrtc, known, found);
	}
	/* A machine with no GPU compiles for others. */
	if (!found->arch_count) {
		add_arch(found, 90, known);
		if (known && arch_compatible(&newest, INT_MAX, known))
			add_arch(found, newest.number, known);
	}
	buf_deinit(&nvrtc.archs);
}
