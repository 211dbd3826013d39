/* What the unit tests share: cmocka, seeded numbers, and a directory to make files in. */
#ifndef CUBIND_TESTS_UNIT_H
#define CUBIND_TESTS_UNIT_H

#include "proto/util/bytes.h"
#include "proto/util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

/* A literal's bytes, NULs among them, without the NUL at its end. */
#define BYTES(literal) span_of(literal, sizeof(literal) - 1)

#define assert_span_equal(actual, expected)                                             \
	do {                                                                            \
		struct span actual_ = (actual), expected_ = (expected);                 \
		assert_int_equal(actual_.len, expected_.len);                           \
		if (actual_.len)                                                        \
			assert_memory_equal(actual_.data, expected_.data, actual_.len); \
	} while (0)

#define assert_contains(text, part)                                          \
	do {                                                                 \
		if (!strstr(text, part))                                     \
			fail_msg("\"%s\" is not in \"%s\"", (part), (text)); \
	} while (0)

/* The same numbers on every run (SplitMix64). */
static inline size_t random_below(size_t bound)
{
	static uint64_t state = 1;
	uint64_t z = state += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return (z ^ z >> 31) % bound;
}

/* A copy with nothing readable after it, so that ASan sees a read past its end. Free it. */
static inline uint8_t *exact_copy(const void *data, size_t len)
{
	uint8_t *copy = malloc(len ? len : 1);

	assert_non_null(copy);
	if (len)
		memcpy(copy, data, len);
	return copy;
}

/* The path of the test's own working directory, between scratch_enter and scratch_leave. */
static inline char *scratch_dir(void)
{
	static char dir[PATH_MAX];

	return dir;
}

static inline int scratch_enter(void **state)
{
	char pattern[] = "/tmp/cubind-unit-XXXXXX";

	*state = getcwd(NULL, 0);
	return mkdtemp(pattern) && realpath(pattern, scratch_dir()) ? chdir(scratch_dir()) : -1;
}

static inline int scratch_remove(const char *path, const struct stat *st, int kind, struct FTW *at)
{
	return remove(path);
}

static inline int scratch_leave(void **state)
{
	int r = chdir(*state);

	free(*state);
	return r | nftw(scratch_dir(), scratch_remove, 16, FTW_DEPTH | FTW_PHYS);
}

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

/* The absolute path of a name in that directory. The latest eight stay valid. */
static inline const char *scratch_path(const char *name)
{
	static char paths[8][PATH_MAX];
	static unsigned next;
	char *path = paths[next++ % COUNT_OF(paths)];

	assert_int_equal(path_join(path, scratch_dir(), name), 0);
	return path;
}

static inline void scratch_make_parents(const char *name)
{
	char dir[PATH_MAX];

	for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
		snprintf(dir, sizeof(dir), "%.*s", (int)(slash - name), name);
		assert_true(mkdir(dir, 0755) == 0 || errno == EEXIST);
	}
}

static inline void scratch_write(const char *name, struct span contents)
{
	scratch_make_parents(name);
	int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
	assert_true(fd >= 0);
	assert_int_equal(write(fd, contents.data, contents.len), contents.len);
	close(fd);
}

#endif
