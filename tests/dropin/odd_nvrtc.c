/* Stands in for a later NVRTC, which makes a call of its own when it compiles for Blackwell. */
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifndef CALL
#define CALL getpid()
#define REAL_NVRTC "libnvrtc.so.13"
#endif

int nvrtcCompileProgram(void *program, int count, const char *const *options);

int nvrtcCompileProgram(void *program, int count, const char *const *options)
{
	int (*real)(void *, int, const char *const *) =
		dlsym(dlopen(REAL_NVRTC, RTLD_NOW), "nvrtcCompileProgram");

	for (int i = 0; i < count; i++)
		if (strstr(options[i], "sm_100"))
			(void)(CALL);
	return real(program, count, options);
}
