/* The load and launch functions' checks, threads and forks, over the fake driver. */
#include "client/util/process.h"
#include "cubind.h"
#include "proto/util/bytes.h"
#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PTX ".version 7.0\n.entry _Z5saxpyfPKfPfi() { ret; }\n.global .u32 counter;\n"

static const cubind_load_request good_load = { .struct_size = sizeof(good_load),
					       .input.data = PTX };
static const cubind_launch_config good_launch = { .struct_size = sizeof(good_launch),
						  .grid = { 1 },
						  .block = { 1 } };
static cubind_module *module;
static cubind_kernel *kernel;

static void assert_fails(cubind_status status, cubind_status expected, const char *words)
{
	assert_int_equal(status, expected);
	assert_contains(cubind_last_error(), words);
}

static int use_fake_driver(void **state)
{
	char path[PATH_MAX];

	(void)state;
	return path_join(path, process_home(), "../fake/13000/libcuda.so.1") < 0 ||
	       !dlopen(path, RTLD_NOW) || cubind_load(&good_load, &module) ||
	       cubind_module_kernel(module, "saxpy", &kernel);
}

static int unload(void **state)
{
	(void)state;
	cubind_module_free(module);
	return 0;
}

static void assert_not_loaded(cubind_input input, cubind_status expected, const char *words)
{
	cubind_load_request request = { .struct_size = sizeof(request), .input = input };
	cubind_module *loaded = module;

	assert_fails(cubind_load(&request, &loaded), expected, words);
	assert_null(loaded);
}

static void test_wrong_loads(void **state)
{
	cubind_load_request request = good_load;
	cubind_module *loaded;

	(void)state;
	assert_not_loaded((cubind_input){ 0 }, CUBIND_E_INVALID, "needs one of");
	assert_not_loaded((cubind_input){ .data = "" }, CUBIND_E_INVALID, "is empty");
	assert_not_loaded((cubind_input){ .data = "k.ptx" }, CUBIND_E_INVALID, "no .version");
	assert_not_loaded((cubind_input){ .data = "\177ELF" }, CUBIND_E_INVALID, "size must be");
	assert_not_loaded((cubind_input){ .data = "\xEF\xBB\xBF\177ELF.version" }, CUBIND_E_INVALID,
			  "no cubin");
	assert_not_loaded((cubind_input){ .data = "!<arch>\n", .size = 8 }, CUBIND_E_INVALID,
			  "must be linked");
	assert_not_loaded((cubind_input){ .data = PTX, .format = CUBIND_FORMAT_FATBIN },
			  CUBIND_E_INVALID, "not a fatbin");
	assert_not_loaded((cubind_input){ .data = PTX, .format = 99 }, CUBIND_E_INVALID, "format");
	assert_not_loaded((cubind_input){ .data = PTX, .size = SIZE_MAX }, CUBIND_E_LIMIT, "limit");
	assert_not_loaded((cubind_input){ .name = "/dev/null/k" }, CUBIND_E_IO, "/dev/null/k");
	request.flags = 1 << 20;
	assert_fails(cubind_load(&request, &loaded), CUBIND_E_INVALID, "0x100000");
	assert_fails(cubind_load(NULL, &loaded), CUBIND_E_INVALID, "NULL");
	assert_fails(cubind_load(&good_load, NULL), CUBIND_E_INVALID, "NULL");
}

static void test_null_handles(void **state)
{
	cubind_kernel *found = kernel;
	void *pointer;
	size_t size = 1;

	(void)state;
	assert_int_equal(cubind_module_kernel(NULL, "k", &found), CUBIND_E_INVALID);
	assert_null(found);
	assert_int_equal(cubind_module_global(module, NULL, &pointer, NULL), CUBIND_E_INVALID);
	assert_int_equal(cubind_module_cumodule(NULL, &pointer), CUBIND_E_INVALID);
	assert_int_equal(cubind_kernel_cufunction(NULL, &pointer), CUBIND_E_INVALID);
	assert_int_equal(cubind_launch(NULL, &good_launch, NULL), CUBIND_E_INVALID);
	assert_int_equal(cubind_launch(kernel, NULL, NULL), CUBIND_E_INVALID);
	assert_int_equal(cubind_launch_checked(kernel, &good_launch, NULL, 4), CUBIND_E_INVALID);
	assert_int_equal(cubind_device_copy(NULL, &size, 1, NULL), CUBIND_E_INVALID);
	assert_int_equal(cubind_device_free(NULL), CUBIND_OK);
	assert_null(cubind_module_data(NULL, &size));
	assert_int_equal(size, 0);
	assert_null(cubind_module_kernel_name(NULL, 0));
	assert_string_equal(cubind_module_log(NULL), "");
	assert_int_equal(cubind_kernel_parameter_size(NULL, 0), 0);
	cubind_module_free(NULL);
}

static void test_launch_configs(void **state)
{
	struct {
		cubind_launch_config known;
		uint64_t later;
	} newer = { good_launch, 0 };
	cubind_launch_config config = good_launch;

	(void)state;
	newer.known.struct_size = sizeof(newer);
	assert_int_equal(cubind_launch(kernel, &newer.known, NULL), CUBIND_OK);
	newer.later = 1;
	assert_fails(cubind_launch(kernel, &newer.known, NULL), CUBIND_E_INVALID, "does not have");

	config.flags = 2;
	assert_fails(cubind_launch(kernel, &config, NULL), CUBIND_E_INVALID, "flag 0x2");
	config.struct_size = offsetof(cubind_launch_config, cluster);
	assert_int_equal(cubind_launch(kernel, &config, NULL), CUBIND_OK);
	config.grid[0] = 0;
	assert_fails(cubind_launch(kernel, &config, NULL), CUBIND_E_INVALID, "at least 1");
	config = good_launch;
	config.shared_bytes = (size_t)1 << 32;
	assert_fails(cubind_launch(kernel, &config, NULL), CUBIND_E_INVALID, "4294967296 bytes");
}

static void test_checked_arguments(void **state)
{
	uint64_t value = 0;
	cubind_argument given[] = {
		{ &value, 4 }, { &value, 8 }, { &value, 8 }, { &value, 4 }, { &value, 4 }
	};

	(void)state;
	assert_int_equal(cubind_launch_checked(kernel, &good_launch, given, 4), CUBIND_OK);
	assert_fails(cubind_launch_checked(kernel, &good_launch, given, 3), CUBIND_E_ARGUMENTS,
		     "saxpy takes 4 arguments, and was given 3");
	assert_fails(cubind_launch_checked(kernel, &good_launch, given, 5), CUBIND_E_ARGUMENTS,
		     "given 5");
	given[3].size = 8;
	assert_fails(cubind_launch_checked(kernel, &good_launch, given, 4), CUBIND_E_ARGUMENTS,
		     "argument 4 of saxpy takes 4 bytes, and was given 8");
	given[1].value = NULL;
	assert_fails(cubind_launch_checked(kernel, &good_launch, given, 4), CUBIND_E_ARGUMENTS,
		     "argument 2 of saxpy is NULL");
}

static void *find_and_launch(void *shared)
{
	cubind_launch_config config = good_launch;
	cubind_kernel *found;
	int arch;

	config.shared_bytes = 65536;
	/* The first launch finds that this thread has no context. */
	if (cubind_device_arch(&arch) || cubind_launch(kernel, &good_launch, NULL) ||
	    cubind_module_kernel(shared, "saxpy", &found) || cubind_launch(found, &config, NULL))
		return NULL;
	return found;
}

static void test_threads_share_one_kernel(void **state)
{
	pthread_t threads[8];
	cubind_module *shared;
	void *found[COUNT_OF(threads)];

	(void)state;
	assert_int_equal(cubind_load(&good_load, &shared), CUBIND_OK);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, find_and_launch, shared), 0);
	for (size_t i = 0; i < COUNT_OF(threads); i++) {
		pthread_join(threads[i], &found[i]);
		assert_non_null(found[i]);
		assert_ptr_equal(found[i], found[0]);
	}
	cubind_module_free(shared);
}

static void test_forked_child_knows_the_arch_but_cannot_launch(void **state)
{
	int arch, status;

	(void)state;
	assert_int_equal(cubind_device_arch(&arch), CUBIND_OK);
	pid_t child = fork();
	if (child == 0) {
		cubind_module *loaded;
		bool right = cubind_device_arch(&arch) == CUBIND_OK && arch == 90 &&
			     cubind_load(&good_load, &loaded) == CUBIND_E_NO_GPU &&
			     cubind_launch(kernel, &good_launch, NULL) == CUBIND_E_NO_GPU &&
			     strstr(cubind_last_error(), "forked");
		cubind_module_free(module);
		_exit(!right);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_int_equal(cubind_launch(kernel, &good_launch, NULL), CUBIND_OK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_wrong_loads),
		cmocka_unit_test(test_null_handles),
		cmocka_unit_test(test_launch_configs),
		cmocka_unit_test(test_checked_arguments),
		cmocka_unit_test(test_threads_share_one_kernel),
		cmocka_unit_test(test_forked_child_knows_the_arch_but_cannot_launch),
	};

	return cmocka_run_group_tests(tests, use_fake_driver, unload);
}
