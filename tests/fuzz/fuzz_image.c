/* What is read of a cubin, a fatbin or PTX before the driver has it, and the names in them. */
#include "client/gpu/image.h"
#include "compiler/demangle.h"
#include "compiler/kernel_names.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Each symbol must find itself, and its C++ name must fit something. */
static void look_up(const struct names *names)
{
	char readable[DEMANGLED_MAX];
	const char *symbol, *found;

	for (size_t i = 0; i < 8 && (symbol = names_symbol(names, i)); i++) {
		struct buf choices = { 0 };
		if (names_find(names, symbol, &found, &choices) != 1 || found != symbol)
			abort();
		demangle(readable, symbol);
		long count = names_find(names, readable, &found, &choices);
		bool is_odd = strlen(symbol) >= DEMANGLED_MAX || strchr("<&: \t\r\n", readable[0]);
		if (count < 1 && !is_odd)
			abort();
		names_find(names, "no such name", &found, &choices);
		buf_deinit(&choices);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = span_of(data, size);
	struct image image = { 0 };
	struct buf usage = { 0 };
	struct why why;

	/* As a symbol first, which spares the fuzzer building a cubin around one. */
	names_add(&image.kernels, span_of(data, size ? strnlen((const char *)data, size) : 0));
	if (image_read_cubin(&image, bytes, &why) < 0 && image_read_fatbin(&image, bytes, &why) < 0)
		image_read_ptx(&image, bytes);
	if (image_cubin_usage(bytes, &usage, &why) == 0 && usage.len &&
	    !names_has(&image.kernels, ((const struct kernel_usage *)usage.data)->symbol))
		abort();
	struct result result = { .parts = { [PART_CUBIN] = bytes, [PART_PTX] = span_of("", 0) } };
	kernel_names_append(&usage, &result);
	buf_deinit(&usage);
	look_up(&image.kernels);
	look_up(&image.globals);
	image_deinit(&image);
	return 0;
}
