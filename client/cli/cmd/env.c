/* cubinctl env */
#include "client/cli/cmd/commands.h"
#include "client/cli/cmd/run_env.h"
#include "client/util/process.h"

#include <string.h>

struct format {
	const char *name;
	const char *before_name;
	const char *before_value;
	const char *after_value;
	bool line_ends; /* a value may hold them */
	struct {
		char plain;
		const char *escaped;
	} escapes[3];
};

static const struct format formats[] = {
	{ "sh", "export ", "='", "'", true, { { '\'', "'\\''" } } },
	{ "docker",
	  "ENV ",
	  "=\"",
	  "\"",
	  false,
	  { { '"', "\\\"" }, { '\\', "\\\\" }, { '$', "\\$" } } },
	{ "systemd",
	  "Environment=\"",
	  "=",
	  "\"",
	  false,
	  { { '"', "\\\"" }, { '\\', "\\\\" }, { '%', "%%" } } },
	{ "plain", "", "=", "", false, { { 0 } } },
};

static int take_format(void *format, const char *name)
{
	for (size_t i = 0; i < COUNT_OF(formats); i++) {
		*(const struct format **)format = &formats[i];
		if (strcmp(formats[i].name, name) == 0)
			return CLI_DONE;
	}
	return cli_usage_error("unknown format %s", name);
}

static void print_variable(const struct format *format, const char *name, const char *value)
{
	printf("%s%s%s", format->before_name, name, format->before_value);
	for (; *value; value++) {
		size_t i = 0;
		while (i < COUNT_OF(format->escapes) && format->escapes[i].plain != *value)
			i++;
		if (i < COUNT_OF(format->escapes))
			fputs(format->escapes[i].escaped, stdout);
		else
			putchar(*value);
	}
	puts(format->after_value);
}

static const char *value_to_print(const struct preload_variable *variable)
{
	return variable->holds == HOLDS_FOREIGN ? NULL : process_variable(variable->name);
}

static int print_variables(const struct format *format)
{
	for (const struct preload_variable *each = preload_variables; each->name; each++) {
		const char *value = value_to_print(each);
		if (value && !format->line_ends && strpbrk(value, "\r\n"))
			return cli_fail("%s holds a line end, which the %s format cannot",
					each->name, format->name);
	}
	for (const struct preload_variable *each = preload_variables; each->name; each++)
		if (value_to_print(each))
			print_variable(format, each->name, value_to_print(each));
	return CLI_DONE;
}

static int run_env(int argc, char **argv)
{
	const struct format *format = &formats[0];
	bool real_paths = false;
	const struct cli_flag flags[] = {
		{ "format", CLI_CALL, .target = &format, take_format },
		{ "real-paths", CLI_SWITCH, .target = &real_paths },
		{ "only", CLI_CALL, .target = NULL, preload_select },
		{ "service", CLI_CALL, .target = NULL, preload_name_service },
		{ "without", CLI_CALL, .target = NULL, preload_turn_off },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, 0);
	return preload_set_environment(real_paths) == CLI_DONE ? print_variables(format)
							       : CLI_FAILED;
}

const struct cli_command cli_env = {
	.name = "env",
	.usage = "[--format sh|docker|systemd|plain] [--only NAME,...] [--service NAME] "
		 "[--without ahead] [--real-paths]",
	.summary = "Print the variables that do what `run` does",
	.help = "  --format F     sh: for `eval \"$(cubinctl env)\"`; the default\n"
		"                 docker: ENV lines; systemd: Environment= lines; plain: "
		"NAME=VALUE\n"
		"  --only NAME,...  as for `run`\n"
		"  --service NAME   as for `run`\n"
		"  --without ahead  as for `run`\n"
		"  --real-paths     as for `run`\n",
	.run = run_env,
};
