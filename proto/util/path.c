#include "proto/util/path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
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
