/* A row of a command's reply: named numbers and texts, so that replies can grow new columns. */
#ifndef CUBIND_PROTO_ROW_H
#define CUBIND_PROTO_ROW_H

#include "proto/field.h"

struct cell {
	const char *name;
	const char *text; /* NULL for a number */
	uint64_t number;
};

/* Call these between field_open(out, TAG_ROW) and field_close. */
void row_put_number(struct buf *out, const char *name, uint64_t number);
void row_put_text(struct buf *out, const char *name, const char *text);

/* Steps through the rows of a MSG_REPLY's value. */
bool row_next(struct reader *reply, struct span *row);
/* A reply's first row; empty if it has none. */
struct span row_first(struct span reply);
bool row_next_cell(struct reader *row, struct cell *cell);
/* A missing cell gives 0 or "". */
uint64_t row_number(struct span row, const char *name);
const char *row_text(struct span row, const char *name);

#endif
