/* Where a cache lies, and how its socket is reached. */
#include "proto/location.h"
#include "tests/unit/unit.h"

#include <sys/socket.h>

static struct location place;
static struct why why;

static void paths_are_joined_and_cut(void **state)
{
	const char *const parents[][2] = {
		{ "/a/b", "/a" }, { "/a", "/" }, { "/", "/" }, { "a/b", "a" }, { "a", "." }
	};
	char path[PATH_MAX], name[PATH_MAX] = "";

	for (size_t i = 0; i < COUNT_OF(parents); i++) {
		snprintf(path, sizeof(path), "%s", parents[i][0]);
		path_strip_last(path);
		assert_string_equal(path, parents[i][1]);
	}
	assert_int_equal(path_join(path, "/", "a"), 0);
	assert_string_equal(path, "/a");
	memset(name, 'x', PATH_MAX - 3);
	assert_int_equal(path_join(path, "a", name), 0);
	assert_int_equal(path_join(path, "ab", name), -ENAMETOOLONG);
}

static void a_given_directory_is_made_absolute_and_private(void **state)
{
	struct stat st;

	assert_int_equal(location_locate(&place, "a/b c/d"), 0);
	assert_string_equal(place.dir, scratch_path("a/b c/d"));
	assert_int_equal(access("a", F_OK), -1);

	assert_int_equal(location_prepare(&place, "a/b c/d", &why), 0);
	assert_string_equal(place.dir, scratch_path("a/b c/d"));
	assert_string_equal(place.note, "");
	assert_int_equal(stat(place.dir, &st), 0);
	assert_int_equal(st.st_mode & 0777, 0700);
	assert_int_equal(location_prepare(&place, "a/b c/d/", &why), 0);
	assert_int_equal(location_prepare(&place, "e/f/", &why), 0);
}

static void a_directory_that_others_could_fill_is_refused(void **state)
{
	assert_int_equal(mkdir("open", 0700) | chmod("open", 01777), 0);
	assert_int_equal(location_prepare(&place, "open", &why), 0);
	assert_contains(place.dir, "/open/cubind-");
	assert_int_equal(chmod(place.dir, 0707), 0);
	assert_int_equal(location_prepare(&place, "open", &why), -EPERM);
	assert_contains(why.text, "writable by other users");

	if (geteuid() != 0)
		return;
	assert_int_equal(mkdir("theirs", 0700) | chown("theirs", 54321, 54321), 0);
	assert_int_equal(location_prepare(&place, "theirs", &why), -EPERM);
	assert_contains(why.text, "54321");
}

static void a_file_in_the_way_is_named(void **state)
{
	scratch_write("file", BYTES(""));
	assert_int_equal(location_prepare(&place, "file", &why), -ENOTDIR);
	assert_contains(why.text, scratch_path("file"));
	assert_int_equal(location_prepare(&place, "file/below", &why), -ENOTDIR);
}

static void the_users_directory_follows_xdg(void **state)
{
	const char *const cases[][2] = {
		{ scratch_path("xdg"), "xdg/cubind" },
		{ "relative", ".cache/cubind" },
		{ "", ".cache/cubind" },
	};

	setenv("HOME", scratch_dir(), 1);
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		setenv("XDG_CACHE_HOME", cases[i][0], 1);
		assert_int_equal(location_prepare(&place, NULL, &why), 0);
		assert_string_equal(place.dir, scratch_path(cases[i][1]));
		assert_string_equal(place.note, "");
	}
}

static void a_socket_is_reached_at_any_length_of_path(void **state)
{
	const size_t longest_address = 107, fixed = strlen(scratch_dir()) + strlen("//socket");
	const size_t lengths[] = { 1, longest_address - fixed, longest_address + 1 - fixed, 255 };

	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		int server = socket(AF_UNIX, SOCK_STREAM, 0),
		    client = socket(AF_UNIX, SOCK_STREAM, 0);
		char name[PATH_MAX] = "";
		struct stat st;

		memcpy((char *)memset(name, 'd', lengths[i]) + lengths[i], "/socket", 8);
		const char *path = scratch_path(name);
		assert_int_equal(location_connect(client, path), -ENOENT);
		scratch_make_parents(name);
		assert_int_equal(location_bind(server, path), 0);
		assert_true(stat(path, &st) == 0 && S_ISSOCK(st.st_mode));
		assert_int_equal(location_connect(client, path), -ECONNREFUSED);
		assert_int_equal(listen(server, 1), 0);
		assert_int_equal(location_connect(client, path), 0);
		close(server);
		close(client);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paths_are_joined_and_cut),
		scratch_test(a_given_directory_is_made_absolute_and_private),
		scratch_test(a_directory_that_others_could_fill_is_refused),
		scratch_test(a_file_in_the_way_is_named),
		scratch_test(the_users_directory_follows_xdg),
		scratch_test(a_socket_is_reached_at_any_length_of_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
