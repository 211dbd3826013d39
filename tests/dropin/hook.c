/* A preloaded library that stands before dlsym, as tools for sharing a GPU do. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifdef __aarch64__
#define FIRST_VERSION "GLIBC_2.17"
#else
#define FIRST_VERSION "GLIBC_2.2.5"
#endif

void *dlsym(void *handle, const char *name)
{
#ifdef BY_HANDLE
	void *where = dlopen("libdl.so.2", RTLD_NOW);
#else
	void *where = RTLD_NEXT;
#endif
	void *(*real)(void *, const char *) = dlvsym(where, "dlsym", FIRST_VERSION);

	if (strcmp(name, "nvrtcCompileProgram") == 0)
		fputs("the hook saw it\n", stderr);
	return real(handle, name);
}
