/* Whether the toolkit, the driver and the GPUs work, and fit each other. */
#include "client/cli/cmd/doctor.h"

#include "client/gpu/driver.h"
#include "client/api/toolkits.h"
#include "compiler/arch.h"
#include "compiler/release.h"
#include "compiler/run.h"
#include "proto/limits.h"
#include "proto/util/path.h"

#include <stdlib.h>
#include <string.h>

#define OLDEST_DRIVER 12000

/* What is known of the toolkit's first compiler, once loaded. */
struct compiler_facts {
	int major; /* 0 if there is none */
	int minor;
	struct buf archs; /* "75 80 86" */
};

static bool check_compiler(const struct toolkit *toolkit, struct compiler_facts *facts)
{
	struct loaded_compiler compiler;
	struct why why;

	if (compiler_load(&compiler, toolkit->builds, &why) < 0) {
		doctor_report(PROBLEM, compilers[0]->title, "%s", why.text);
		doctor_advise("install the toolkit again, or name another in CUBIND_TOOLKIT");
		return false;
	}
	facts->major = compiler.major;
	facts->minor = compiler.minor;
	compiler.compiler->list_archs(&compiler, &facts->archs);
	doctor_report(FINE, compilers[0]->title, "%d.%d, %s", facts->major, facts->minor,
		      toolkit->builds->library);
	return true;
}

/* Before 12.3, nvJitLink does not tell its minor version. */
static bool is_older(const struct loaded_compiler *linker, const struct compiler_facts *facts)
{
	return linker->minor < facts->minor &&
	       RELEASE(facts->major, facts->minor) >= RELEASE(12, 3);
}

static bool check_linker(const struct toolkit *toolkit, const struct compiler_facts *facts)
{
	const struct compiler_build *build = toolkit_build(toolkit, REQUEST_LINK);
	const char *title = compiler_for(REQUEST_LINK)->title;
	struct loaded_compiler linker;
	struct why why;

	if (!build) {
		doctor_report(NOTE, title, "none beside NVRTC, so links will fail");
	} else if (compiler_load(&linker, build, &why) < 0) {
		doctor_report(PROBLEM, title, "%s", why.text);
	} else if (linker.major && (linker.major != facts->major || is_older(&linker, facts))) {
		doctor_report(PROBLEM, title, "%d.%d cannot link all that NVRTC %d.%d makes, %s",
			      linker.major, linker.minor, facts->major, facts->minor,
			      build->library);
	} else {
		doctor_report(FINE, title, "%s", build->library);
		return true;
	}
	doctor_advise("install nvJitLink %d.%d beside NVRTC", facts->major, facts->minor);
	return false;
}

/* 13000 for the headers of CUDA 13.0; 0 if the directory does not say. */
static long version_of_headers(const char *dir)
{
	static const char definition[] = "#define CUDART_VERSION";
	SCOPED(buf) header = { 0 };
	char path[PATH_MAX];
	const char *found = NULL;

	if (path_join(path, dir, "cuda_runtime_api.h") == 0 &&
	    buf_read_file(&header, path, LIMIT_HEADER) == 0 && buf_text(&header))
		found = strstr(buf_text(&header), definition);
	return found ? strtol(found + strlen(definition), NULL, 10) : 0;
}

static void check_headers(const struct toolkit *toolkit, const struct compiler_facts *facts)
{
	if (toolkit->include_count == 0) {
		doctor_report(NOTE, "headers",
			      "none beside NVRTC, so <cuda_fp16.h> and CUB need -I");
		doctor_advise("install the CUDA runtime's and CCCL's headers beside NVRTC");
	}
	for (size_t i = 0; i < toolkit->include_count; i++) {
		const char *dir = toolkit->include_options[i] + strlen("-I");
		long version = version_of_headers(dir);
		if (!version || version / 1000 == facts->major) {
			doctor_report(FINE, "headers", "%s", dir);
			continue;
		}
		doctor_report(PROBLEM, "headers",
			      "of CUDA %ld.%ld do not go with NVRTC %d.%d, in %s", version / 1000,
			      version % 1000 / 10, facts->major, facts->minor, dir);
		doctor_advise("install the headers of CUDA %d.%d in their place", facts->major,
			      facts->minor);
	}
}

static const struct toolkit *check_toolkit(struct compiler_facts *facts, bool *can_link)
{
	const struct toolkit *toolkit;

	if (toolkits_get(NULL, &toolkit) != CUBIND_OK) {
		doctor_report(PROBLEM, compilers[0]->title, "%s", cubind_last_error());
		doctor_advise("install a CUDA toolkit or NVIDIA's NVRTC wheel, and name its "
			      "directory in CUBIND_TOOLKIT");
		return NULL;
	}
	if (!check_compiler(toolkit, facts))
		return NULL;
	*can_link = check_linker(toolkit, facts);
	check_headers(toolkit, facts);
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

static void check_driver(const struct compiler_facts *facts)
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
	if (major < facts->major) {
		doctor_report(PROBLEM, "driver", "CUDA %d.%d cannot load what NVRTC %d.%d makes",
			      major, minor, facts->major, facts->minor);
	} else if (major == facts->major && minor < facts->minor) {
		doctor_report(NOTE, "driver",
			      "CUDA %d.%d loads the cubins of NVRTC %d.%d, but not its PTX", major,
			      minor, facts->major, facts->minor);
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

static void check_gpu(int device, const struct compiler_facts *facts, const char *known,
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
			      device, name, arch, facts->major, facts->minor,
			      arch_format(best).text);
		doctor_advise("name a later toolkit in CUBIND_TOOLKIT");
	} else {
		doctor_report(PROBLEM, "GPU", "%d: %s, sm_%d, is too old for NVRTC %d.%d", device,
			      name, arch, facts->major, facts->minor);
		doctor_advise("name an earlier toolkit in CUBIND_TOOLKIT");
	}
}

void doctor_check_cuda(struct cuda_findings *found)
{
	struct compiler_facts facts = { 0 };
	struct arch newest;
	int count = 1;

	found->toolkit = check_toolkit(&facts, &found->can_link);
	const char *known = facts.archs.len ? buf_text(&facts.archs) : NULL;
	if (start_driver()) {
		check_driver(&facts);
		if (driver.device_count)
			driver.device_count(&count);
		for (int device = 0; device < count; device++)
			check_gpu(device, &facts, known, found);
	}
	/* A machine with no GPU compiles for others. */
	if (!found->arch_count) {
		add_arch(found, 90, known);
		if (known && arch_compatible(&newest, INT_MAX, known))
			add_arch(found, newest.number, known);
	}
	buf_deinit(&facts.archs);
}
