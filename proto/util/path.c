#include "proto/util/path.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int path_join(char out[PATH_MAX], const char *dir, const char *name)
{
	int len = snprintf(out, PATH_MAX, "%s/%s", strcmp(dir, "/") == 0 ? "" : dir, name);

	return len < 0 || len >= PATH_MAX ? -ENAMETOOLONG : 0;
}

int path_absolute(char out[PATH_MAX], const char *path)
{
	char cwd[PATH_MAX];

	if (path[0] == '/')
		return path_join(out, "", path + 1);
	if (!getcwd(cwd, sizeof(cwd)))
		return -errno;
	/* The result must outlive the working directory, if it leads out of it. */
	for (; text_starts_with(path, "../") || text_starts_with(path, "./");
	     path += strspn(path, "/")) {
		if (path[1] == '.')
			path_strip_last(cwd);
		path += strspn(path, ".");
	}
	return path_join(out, cwd, path);
}

const char *path_expand_home(char out[PATH_MAX], const char *path)
{
	struct span first = span_of(path, strcspn(path, "/"));
	bool own = span_equal(first, span_of_text("~")) ||
		   span_equal(first, span_of_text("$HOME")) ||
		   span_equal(first, span_of_text("${HOME}"));
	const char *home = own ? secure_getenv("HOME") : NULL;
	struct passwd entry, *found = NULL;
	char user[LOGIN_NAME_MAX], scratch[2048];

	if (!own && path[0] != '~')
		return path;
	if (!home || home[0] != '/') {
		snprintf(user, sizeof(user), "%.*s", (int)first.len - 1, path + 1);
		if (own)
			getpwuid_r(geteuid(), &entry, scratch, sizeof(scratch), &found);
		else
			getpwnam_r(user, &entry, scratch, sizeof(scratch), &found);
		home = found ? found->pw_dir : NULL;
	}
	/* As in a shell, ~WORD is a file's name unless there is such a user. */
	if (!home && !own)
		return path;
	errno = home ? ENAMETOOLONG : ENOENT;
	return home && snprintf(out, PATH_MAX, "%s%s", home, path + first.len) < PATH_MAX ? out
											  : NULL;
}

int path_of_setting(char out[PATH_MAX], const char *path)
{
	char expanded[PATH_MAX];

	path = path_expand_home(expanded, path);
	return path ? path_absolute(out, path) : -errno;
}

void path_strip_last(char *path)
{
	char *slash = strrchr(path, '/');

	if (slash)
		slash[slash == path] = 0;
	else if (*path)
		memcpy(path, ".", 2);
}

void path_fold_into(char *path, size_t *len, struct span text)
{
	for (size_t at = 0, end; at < text.len; at = end + 1) {
		for (end = at; end < text.len && text.data[end] != '/';)
			end++;
		struct span part = span_of(text.data + at, end - at);
		if (span_equal(part, span_of_text(".."))) {
			while (*len && path[--*len] != '/')
				;
		} else if (part.len && !span_equal(part, span_of_text(".")) &&
			   *len + part.len + 1 < PATH_MAX) {
			path[(*len)++] = '/';
			memcpy(path + *len, part.data, part.len);
			*len += part.len;
		}
	}
}

int path_make_dirs(char *dir)
{
	if (mkdir(dir, 0700) == 0 || errno == EEXIST)
		return 0;
	char *slash = strrchr(dir, '/');
	if (errno != ENOENT || !slash || slash == dir)
		return -errno;

	*slash = 0;
	int r = path_make_dirs(dir);
	*slash = '/';
	return r < 0 || mkdir(dir, 0700) == 0 || errno == EEXIST ? r : -errno;
}
