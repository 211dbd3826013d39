#include "proto/row.h"

#include "proto/message.h"

#include <string.h>

/* A cell is a name field followed by a value field. */
enum cell_tag {
	CELL_NAME = 1,
	CELL_NUMBER = 2,
	CELL_TEXT = 3,
};

void row_put_number(struct buf *out, const char *name, uint64_t number)
{
	field_put_text(out, CELL_NAME, name);
	field_put_number(out, CELL_NUMBER, number);
}

void row_put_text(struct buf *out, const char *name, const char *text)
{
	field_put_text(out, CELL_NAME, name);
	field_put_text(out, CELL_TEXT, text ? text : "");
}

bool row_next(struct reader *reply, struct span *row)
{
	struct field field;

	while (field_next(reply, &field)) {
		if (field.tag == TAG_ROW) {
			*row = field.value;
			return true;
		}
	}
	return false;
}

struct span row_first(struct span reply)
{
	struct span row;

	fields_find(reply, TAG_ROW, &row);
	return row;
}

bool row_next_cell(struct reader *row, struct cell *cell)
{
	struct field name, value;

	if (!field_next(row, &name) || !field_next(row, &value))
		return false;
	*cell = (struct cell){ .name = field_text(row, &name) };
	if (value.tag == CELL_NUMBER)
		cell->number = field_number(row, &value);
	else
		cell->text = field_text(row, &value);
	return !row->bad;
}

static struct cell find_cell(struct span row, const char *name)
{
	struct reader reader = reader_of(row);
	struct cell cell;

	while (row_next_cell(&reader, &cell))
		if (strcmp(cell.name, name) == 0)
			return cell;
	return (struct cell){ 0 };
}

uint64_t row_number(struct span row, const char *name)
{
	return find_cell(row, name).number;
}

const char *row_text(struct span row, const char *name)
{
	const char *text = find_cell(row, name).text;

	return text ? text : "";
}
