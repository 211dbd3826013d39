/*
 * What an entry says about itself, for people and for filters. It plays no part in a hit.
 *
 * A label is a row (proto/row.h) with the texts "kind", "name", "shown_name", "arch", "compiler"
 * and "options", and short digests of the request's parts, by which `cubinctl explain` tells how
 * two requests differ. "name" is the program's, by which explain finds earlier compiles of it.
 */
#ifndef CUBIND_DAEMON_ENTRY_LABEL_H
#define CUBIND_DAEMON_ENTRY_LABEL_H

#include "proto/request.h"
#include "proto/result.h"

enum label_part {
	LABEL_SOURCE = 1 << 0,
	LABEL_OPTIONS = 1 << 1,
	LABEL_ITEMS = 1 << 2, /* in-memory headers or link inputs */
	LABEL_EXPRESSIONS = 1 << 3,
	LABEL_COMPILER = 1 << 4,
	LABEL_PLACE = 1 << 5, /* the program's name and the working directory */
};

/* A label is what these two write, in this order. `result` is NULL if the compile gave none. */
void label_write(struct buf *out, const struct request *request, const struct result *result);
void label_put_digests(struct buf *out, const struct request *request);

/*
 * The entry's name for people: its kernels, demangled, or what its program or framework calls it.
 * It may hold any bytes, and lasts as long as the label.
 */
const char *label_name(struct span label);
/* The same, but it finds the kernels in the encoded result if an earlier release wrote the label.
 */
void label_append_name(struct buf *out, struct span label, struct span result);

/* The bits of enum label_part in which the requests differ. */
unsigned label_differences(struct span label, struct span other);
const struct request_type *label_type(struct span label);
/* A digest of a compile's source, or of a link's inputs. */
uint64_t label_origin(struct span label);
bool label_has_items(struct span label);
/* False if its name is one that unrelated programs get by default. */
bool label_is_named(struct span label);

#endif
