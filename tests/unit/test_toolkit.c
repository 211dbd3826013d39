/* Finding and identifying toolkits, laid out as each packager does it, of stand-in ELF files. */
#include "compiler/toolkit.h"
#include "tests/unit/unit.h"

#include <elf.h>

#define SITE "lib/python3.12/site-packages/nvidia"

struct tiny_elf {
	Elf64_Ehdr file;
	Elf64_Phdr segment;
	Elf64_Nhdr other;
	char other_name[4], other_value[4];
	Elf64_Nhdr note;
	char name[4];
	uint8_t id[4];
};

static struct tiny_elf tiny_elf(uint8_t id)
{
	return (struct tiny_elf){
		.file = { .e_ident = ELFMAG "\2\1\1",
			  .e_phoff = offsetof(struct tiny_elf, segment),
			  .e_phentsize = sizeof(Elf64_Phdr),
			  .e_phnum = 1 },
		.segment = { .p_type = PT_NOTE,
			     .p_offset = offsetof(struct tiny_elf, other),
			     .p_filesz = sizeof(struct tiny_elf) - offsetof(struct tiny_elf, other),
			     .p_align = 4 },
		.other = { 3, 2, NT_GNU_BUILD_ID },
		.other_name = "Go",
		.note = { 4, 4, NT_GNU_BUILD_ID },
		.name = "GNU",
		.id = { 0xAB, 0, 0, id },
	};
}

static const char *below(const char *dir, const char *name)
{
	static char path[PATH_MAX];

	assert_int_equal(path_join(path, dir, name), 0);
	return path;
}

static void put_library(const char *dir, const char *name, uint8_t id)
{
	struct tiny_elf elf = tiny_elf(id);

	scratch_write(below(dir, name), span_of(&elf, sizeof(elf)));
}

static void put_link(const char *dir, const char *name, const char *target)
{
	scratch_make_parents(below(dir, name));
	assert_int_equal(symlink(target, below(dir, name)), 0);
}

static void put_nvrtc_13(const char *dir)
{
	put_library(dir, "libnvrtc.so.13", 1);
	put_library(dir, "libnvrtc-builtins.so.13.0", 2);
}

static void put_headers(const char *dir, const char *cub)
{
	scratch_write(below(dir, "cuda_fp16.h"), BYTES(""));
	scratch_write(below(dir, "crt/host_defines.h"), BYTES(""));
	scratch_write(below(dir, cub), BYTES(""));
}

static struct toolkit *found;
static struct why why;

static int find(const char *where, const char *home)
{
	toolkit_free(found);
	return toolkit_find(&found, where, home, &why);
}

static void assert_found(const char *where, const char *library)
{
	if (find(where, NULL) != 0)
		fail_msg("%s", why.text);
	assert_string_equal(found->builds->library, scratch_path(library));
}

static void assert_includes(const char *const *dirs, size_t count)
{
	assert_int_equal(found->include_count, count);
	for (size_t i = 0; i < count; i++)
		assert_string_equal(found->include_options[i] + 2, scratch_path(dirs[i]));
}

static void nvidias_installer(void **state)
{
	const char *lib = "cuda/targets/x86_64-linux/lib";

	put_library(lib, "libnvrtc.so.13.0.88", 1);
	put_link(lib, "libnvrtc.so.13", "libnvrtc.so.13.0.88");
	put_library(lib, "libnvrtc-builtins.so.13.0", 2);
	put_library(lib, "libnvrtc-builtins.so.13.1", 9);
	put_library(lib, "libnvJitLink.so.13", 3);
	put_library(lib, "libcudadevrt.a", 0);
	put_link("cuda", "lib64", "targets/x86_64-linux/lib");
	put_link("cuda", "include", "targets/x86_64-linux/include");
	put_headers("cuda/targets/x86_64-linux/include", "cccl/cub/cub.cuh");

	assert_found("cuda", "cuda/targets/x86_64-linux/lib/libnvrtc.so.13.0.88");
	assert_string_equal(found->builds->id, "nvrtc:ab000001:ab000002");
	assert_string_equal(toolkit_build(found, REQUEST_LINK)->id, "nvjitlink:ab000003");
	assert_true(toolkit_build(found, REQUEST_LINK));
	assert_includes((const char *[]){ "cuda/targets/x86_64-linux/include",
					  "cuda/targets/x86_64-linux/include/cccl" },
			2);

	char path[PATH_MAX];
	assert_true(toolkit_find_library(found, "libcudadevrt.a", path));
	assert_false(toolkit_find_library(found, "libabsent.a", path));
}

static void a_conda_environment(void **state)
{
	put_nvrtc_13("env/lib");
	put_library("env/targets/sbsa-linux/lib", "libnvJitLink.so.13", 3);
	put_headers("env/targets/sbsa-linux/include", "cub/cub.cuh");
	scratch_write("env/include/zlib.h", BYTES(""));

	assert_found("env", "env/lib/libnvrtc.so.13");
	assert_true(toolkit_build(found, REQUEST_LINK));
	assert_includes((const char *[]){ "env/targets/sbsa-linux/include" }, 1);
}

static void the_wheels_of_cuda_13(void **state)
{
	put_nvrtc_13("venv/" SITE "/cu13/lib");
	put_headers("venv/" SITE "/cu13/include", "cccl/cub/cub.cuh");

	const char *const roots[] = { "venv",
				      "venv/lib/python3.12/site-packages",
				      "venv/" SITE,
				      "venv/" SITE "/cu13",
				      "venv/" SITE "/cu13/lib",
				      "venv/" SITE "/cu13/lib/libnvrtc.so.13" };
	for (size_t i = 0; i < COUNT_OF(roots); i++) {
		assert_found(roots[i], "venv/" SITE "/cu13/lib/libnvrtc.so.13");
		assert_false(toolkit_build(found, REQUEST_LINK));
		assert_includes((const char *[]){ "venv/" SITE "/cu13/include",
						  "venv/" SITE "/cu13/include/cccl" },
				2);
	}
}

static void the_wheels_of_cuda_12(void **state)
{
	put_library(SITE "/cuda_nvrtc/lib", "libnvrtc.so.12", 1);
	put_library(SITE "/cuda_nvrtc/lib", "libnvrtc-builtins.so.12.9", 2);
	put_library(SITE "/cuda_nvrtc/lib", "libnvrtc-builtins.alt.so.12.9", 9);
	put_library(SITE "/nvjitlink/lib", "libnvJitLink.so.12", 3);
	scratch_write(SITE "/cuda_runtime/include/cuda_fp16.h", BYTES(""));
	scratch_write(SITE "/cuda_cccl/include/cub/cub.cuh", BYTES(""));
	scratch_write(SITE "/cuda_nvcc/include/crt/host_defines.h", BYTES(""));

	assert_found(".", SITE "/cuda_nvrtc/lib/libnvrtc.so.12");
	assert_string_equal(found->builds->id, "nvrtc:ab000001:ab000002");
	assert_int_equal(found->builds->major * 100 + found->builds->minor, 1209);
	assert_true(toolkit_build(found, REQUEST_LINK));
	assert_includes((const char *[]){ SITE "/cuda_runtime/include", SITE "/cuda_cccl/include",
					  SITE "/cuda_nvcc/include" },
			3);
}

static void a_distributions_packages(void **state)
{
#if defined(__aarch64__)
#define LIB "usr/lib/aarch64-linux-gnu"
#else
#define LIB "usr/lib/x86_64-linux-gnu"
#endif
	put_nvrtc_13(LIB);
	put_headers("usr/include", "cub/cub.cuh");
	assert_found("usr", LIB "/libnvrtc.so.13");
	assert_includes((const char *[]){ "usr/include" }, 1);
}

static void the_newest_nvrtc_wins_and_takes_only_its_own_linker(void **state)
{
	put_library("lib", "libnvrtc.so.11.2", 7);
	put_library("lib", "libnvrtc.so.12", 8);
	put_library("lib", "libnvrtc-builtins.so.12.9", 9);
	put_library("lib", "libnvJitLink.so.12", 3);
	put_nvrtc_13("lib");

	assert_found(".", "lib/libnvrtc.so.13");
	assert_string_equal(found->builds->id, "nvrtc:ab000001:ab000002");
	assert_false(toolkit_build(found, REQUEST_LINK));
}

static void a_directorys_name_is_no_pattern(void **state)
{
	put_nvrtc_13("a [b]*{c,d}?\\/lib");
	put_headers("a [b]*{c,d}?\\/include", "cub/cub.cuh");
	assert_found("a [b]*{c,d}?\\", "a [b]*{c,d}?\\/lib/libnvrtc.so.13");
	assert_int_equal(found->include_count, 1);
}

static void variables_are_searched_in_order(void **state)
{
	const char *const names[] = { "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV",
				      "LD_LIBRARY_PATH" };
	char library[PATH_MAX];

	put_nvrtc_13("build/toolkit/nvidia/cu13/lib");
	scratch_make_parents("build/lib/");
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		put_nvrtc_13(names[i]);
		setenv(names[i], scratch_path(names[i]), 1);
	}
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		path_join(library, names[i], "libnvrtc.so.13");
		assert_found(NULL, library);
		setenv(names[i], i % 2 ? "" : scratch_path("absent"), 1);
	}
	assert_int_equal(find(NULL, scratch_path("build/lib")), 0);
	assert_string_equal(found->builds->library,
			    scratch_path("build/toolkit/nvidia/cu13/lib/libnvrtc.so.13"));
}

static void a_broken_toolkit_is_named_with_its_fault(void **state)
{
	assert_int_equal(find("nowhere", NULL), -ENOENT);
	assert_contains(why.text, "nowhere");

	scratch_write("lib/libnvrtc.so.13", BYTES("INPUT(libnvrtc.so.13.0)"));
	assert_int_equal(find(".", NULL), -ENOEXEC);
	assert_contains(why.text, "not a shared library");

	put_library("lib", "libnvrtc.so.13", 1);
	assert_int_equal(find(".", NULL), 0);
	assert_contains(found->builds->unidentified, "libnvrtc-builtins");

	assert_int_equal(mkfifo("lib/libnvrtc-builtins.so.13.0", 0600), 0);
	assert_int_equal(find(".", NULL), -ENOEXEC);
}

static int read_id(const struct tiny_elf *elf, size_t len, char *hex)
{
	scratch_write("elf", span_of(elf, len));
	int fd = open("elf", O_RDONLY | O_CLOEXEC);
	struct build_id id = { 0 };
	int r = build_id_read(fd, &id);
	hex_encode(hex, id.bytes, id.len);

	close(fd);
	return r;
}

static void a_damaged_elf_file_gives_no_id(void **state)
{
	struct tiny_elf sound = tiny_elf(1),
			damaged[] = { sound, sound, sound, sound, sound, sound };
	char hex[2 * BUILD_ID_MAX + 1];

	assert_int_equal(read_id(&sound, sizeof(sound), hex), 0);
	assert_string_equal(hex, "ab000001");
	for (size_t len = 0; len < sizeof(sound); len++)
		assert_true(read_id(&sound, len, hex) < 0);

	damaged[0].file.e_phnum = UINT16_MAX;
	damaged[1].file.e_phoff = UINT64_MAX;
	damaged[2].segment.p_offset = UINT64_MAX;
	damaged[3].other.n_namesz = UINT32_MAX;
	damaged[4].note.n_descsz = UINT32_MAX;
	damaged[5].note.n_type = NT_GNU_ABI_TAG;
	for (size_t i = 0; i < COUNT_OF(damaged); i++)
		assert_int_equal(read_id(&damaged[i], sizeof(sound), hex),
				 i < 2 ? -ENOEXEC : -ENODATA);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(nvidias_installer),
		scratch_test(a_conda_environment),
		scratch_test(the_wheels_of_cuda_13),
		scratch_test(the_wheels_of_cuda_12),
		scratch_test(a_distributions_packages),
		scratch_test(the_newest_nvrtc_wins_and_takes_only_its_own_linker),
		scratch_test(a_directorys_name_is_no_pattern),
		scratch_test(variables_are_searched_in_order),
		scratch_test(a_broken_toolkit_is_named_with_its_fault),
		scratch_test(a_damaged_elf_file_gives_no_id),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
