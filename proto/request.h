/*
 * Everything that a compile or a link depends on, files aside.
 *
 * Its encoding is the canonical request: the key is a hash of exactly those bytes, and a worker
 * is given nothing else. So the decoder refuses tags that it does not know. See docs/key.md.
 */
#ifndef CUBIND_PROTO_REQUEST_H
#define CUBIND_PROTO_REQUEST_H

#include "proto/field.h"
#include "proto/util/why.h"

enum request_kind {
	REQUEST_COMPILE = 1,
	REQUEST_LINK = 2,
	/* A link that stops after its last input, to learn how the linker takes it. */
	REQUEST_LINK_STEP = 3,
	REQUEST_IR_COMPILE = 4,
	REQUEST_IR_VERIFY = 5,
	/* Runs of a program: CUDA's compiler driver, its assembler, or a host compiler. */
	REQUEST_RUN_DRIVER = 6,
	REQUEST_RUN_ASSEMBLER = 7,
	REQUEST_RUN_HOST = 8,
	/* From a framework's adapter. Its compiler id is its label, a dash and a key version. */
	REQUEST_ADAPTER = 9,
	REQUEST_ADAPTER_FILE = 10, /* only in what earlier releases stored */
	REQUEST_RUN_TILE_ASSEMBLER = 11,
	REQUEST_KIND_END
};

/* All that the cache needs to know of a kind, besides its compiler. */
struct request_type {
	const char *label; /* in `cubinctl ls`, and in stored entries */
	const char *item; /* what each of its items is */
	bool has_source; /* it then has headers for items, and reads files */
	bool links; /* its items may be other requests' outputs, and their names reach only the log
		     */
	bool is_step; /* towards another request; it counts as no hit and no miss */
	bool client_made; /* no worker runs it; its items hold digests, and its result is files */
};

extern const struct request_type request_types[REQUEST_KIND_END];

/* The same numbers as nvJitLinkInputType. */
enum input_type {
	INPUT_CUBIN = 1,
	INPUT_PTX = 2,
	INPUT_LTOIR = 3,
	INPUT_FATBIN = 4,
	INPUT_OBJECT = 5,
	INPUT_ARCHIVE = 6,
	INPUT_ANY = 10,
};

/* The type of a module of IR that supplies only what the others use. Others have 0. */
#define MODULE_LAZY 1

/* An in-memory header, whose data has a NUL after it; or an input, whose name may be NULL. */
struct request_item {
	const char *name;
	struct span data;
	uint32_t type; /* inputs only */
};

/* Borrows all that it points to. */
struct request {
	enum request_kind kind;
	const char *compiler; /* struct compiler_build's id */
	const char *cwd; /* what the worker gives for getcwd */
	const char *pwd; /* $PWD where it spells that otherwise, and paths are real; else NULL */
	const char *name; /* may be NULL */
	const char *source; /* NULL in a link */
	const char *const *options;
	size_t option_count;
	const char *const *names; /* name expressions */
	size_t name_count;
	const char *const *variables; /* each "NAME=VALUE" */
	size_t variable_count;
	const struct request_item *items; /* a compile's headers, or a link's inputs */
	size_t item_count;
	void *arrays; /* request_decode's allocation */
};

static inline const struct request_type *request_type(const struct request *request)
{
	return &request_types[request->kind];
}

/* Any label that no other kind has is an adapter's. 0 for an empty one. */
enum request_kind request_kind_labelled(const char *label);

/* What `cubinctl ls` calls its kind. */
struct span request_label(const struct request *request);

/* Returns 0, or -E2BIG with the limit named. */
int request_check_limits(const struct request *request, struct why *why);

void request_encode(const struct request *request, struct buf *out);

/* The request points into `bytes`. Returns 0, -EBADMSG, -E2BIG or -ENOMEM. */
int request_decode(struct request *request, struct span bytes, struct why *why);
void request_deinit(struct request *request);

/* The size of a compile's in-memory headers, all together. */
size_t request_header_bytes(const struct request *request);

#endif
