/* A main for any fuzz target: it gives the target each named file, and so needs no libFuzzer. */
#include "proto/util/io.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);

int main(int argc, char **argv)
{
	if (LLVMFuzzerInitialize)
		LLVMFuzzerInitialize(&argc, &argv);
	for (int i = 1; i < argc; i++) {
		struct span input;
		if (io_map_file(argv[i], &input) < 0) {
			fprintf(stderr, "cannot read %s\n", argv[i]);
			return EXIT_FAILURE;
		}
		/* Of the exact size, so that ASan sees a read past its end. */
		uint8_t *copy = memcpy(malloc(input.len), input.data, input.len);
		LLVMFuzzerTestOneInput(copy, input.len);
		free(copy);
		io_unmap(input);
	}
	return EXIT_SUCCESS;
}
