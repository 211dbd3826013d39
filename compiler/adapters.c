#include "compiler/adapters.h"

#include <stdio.h>
#include <string.h>

static const struct option_rule options[] = {
	{ "-arch", FORM_EQUALS, OPTION_ARCH },
	{ NULL, FORM_FLAG, OPTION_OTHER },
};

const struct compiler any_adapter = {
	.name = "adapter",
	.title = "the framework",
	.kinds = 1 << REQUEST_ADAPTER | 1 << REQUEST_ADAPTER_FILE,
	.options = options,
};

static struct adapter {
	struct compiler compiler;
	char name[16];
	char symbol[64];
} adapters[ADAPTERS_MAX];
static size_t count;

void adapters_load(const char *table_path)
{
	FILE *table = fopen(table_path, "re");
	char line[512];

	while (table && count < ADAPTERS_MAX && fgets(line, sizeof(line), table)) {
		struct adapter *adapter = &adapters[count];
		if (sscanf(line, "%15[a-z0-9] %*s %63s", adapter->name, adapter->symbol) != 2)
			continue;
		adapter->compiler = any_adapter;
		adapter->compiler.name = adapter->compiler.title = adapter->name;
		count++;
	}
	if (table)
		fclose(table);
}

const struct compiler *adapter_at(size_t index)
{
	return index < count ? &adapters[index].compiler : NULL;
}

const struct compiler *adapter_named(const char *label)
{
	for (size_t i = 0; i < count; i++)
		if (span_equal(span_of(label, strcspn(label, "-")), span_of_text(adapters[i].name)))
			return &adapters[i].compiler;
	return NULL;
}

const char *adapter_symbol(size_t index)
{
	return adapters[index].symbol;
}
