/*
 * A library that uses a directory as NVIDIA's driver was seen to use its cache, for the paths that
 * need no GPU. tests/gpu has the real one.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char *compile(const char *name);

/* Says whether the file was there and whole. */
const char *compile(const char *name)
{
	char path[4096], text[64] = "";

	snprintf(path, sizeof(path), "%s/3/f/%s", getenv("CUDA_CACHE_PATH"), name);
	FILE *file = fopen(path, "rb");
	if (file) {
		text[fread(text, 1, sizeof(text) - 1, file)] = 0;
		fclose(file);
	}
	if (strcmp(text, name) == 0)
		return "found";
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = 0;
		mkdir(path, 0700);
	}
	file = fopen(path, "wb");
	if (file) {
		fputs(getenv("CUT_SHORT") ? "0" : name, file);
		fclose(file);
	}
	return "compiled";
}
