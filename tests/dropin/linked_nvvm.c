/* Compiles the IR in its argument with the libNVVM that it is linked to, and prints the PTX. */
#include <stdio.h>
#include <string.h>

int nvvmCreateProgram(void **program);
int nvvmAddModuleToProgram(void *program, const char *data, size_t size, const char *name);
int nvvmCompileProgram(void *program, int count, const char **options);
int nvvmGetCompiledResult(void *program, char *out);

int main(int argc, char **argv)
{
	static char ptx[65536];
	void *program;

	return argc != 2 || nvvmCreateProgram(&program) ||
	       nvvmAddModuleToProgram(program, argv[1], strlen(argv[1]), "m") ||
	       nvvmCompileProgram(program, 0, NULL) || nvvmGetCompiledResult(program, ptx) ||
	       puts(ptx) < 0;
}
