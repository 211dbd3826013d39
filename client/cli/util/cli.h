/* What cubinctl's commands share. */
#ifndef CUBIND_CLIENT_CLI_UTIL_CLI_H
#define CUBIND_CLIENT_CLI_UTIL_CLI_H

#include "client/rpc/rpc.h"

#include <getopt.h>
#include <stdio.h>

enum cli_status {
	CLI_DONE = 0,
	CLI_FAILED = 1,
	CLI_USAGE = 2,
};

struct cli_command {
	const char *name;
	const char *usage; /* what follows the name */
	const char *summary; /* one line */
	const char *help; /* the rest of --help */
	/* argv[0] is the command's name. Returns the exit status. */
	int (*run)(int argc, char **argv);
};

/* The command being run. */
extern const struct cli_command *cli_current;

/* One of a command's options. A table of them ends with one that has no name. */
struct cli_flag {
	const char *name;
	enum {
		CLI_SWITCH, /* sets a bool */
		CLI_TEXT,
		CLI_COUNT, /* a uint64_t above zero, as is the next, in milliseconds */
		CLI_DURATION,
		CLI_CALL,
		CLI_CALL_OPTIONAL, /* its value must follow "=", and is otherwise NULL */
	} type;
	void *target;
	int (*take)(void *target, const char *value); /* returns an exit status */
	char letter; /* or 0 */
};

/* As `most`: the options end at the first operand, which begins a command line. */
#define CLI_COMMAND_LINE (-1)

/* Reads the options, and counts the operands from argv[optind] on. It may exit. */
void cli_parse(int argc, char **argv, const struct cli_flag *flags, int least, int most);
/* Returns CLI_DONE. */
int cli_print_help(const struct cli_command *command);
/* The index of optarg among the names; or -1, once it has said what they are. */
int cli_take_choice(const char *flag, const char *const *names, size_t count);

/* These print "cubinctl: ..." to standard error, and return CLI_FAILED or CLI_USAGE. */
int cli_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int cli_usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Text from users, kept as text: control characters are escaped, but for tabs and line ends. */
void cli_print_lines(FILE *to, const char *text);
/* The same with tabs and line ends escaped too. */
void cli_print_word(FILE *to, const char *text);
/* As a JSON string, in which bytes that are not UTF-8 become U+FFFD. */
void cli_print_json(FILE *to, const char *text);
/* A row of a reply as a JSON object; and the same without its braces. */
void cli_print_json_row(FILE *to, struct span row);
void cli_print_json_members(FILE *to, struct span row);
/* An array of them on standard output: each with its index, and then how many there were. */
void cli_print_json_element(struct span row, size_t index);
void cli_print_json_end(size_t count);
/* Whether it is only lower-case letters, digits and "_", which need no escaping anywhere. */
bool cli_is_name(const char *text);

struct duration_text {
	char text[32];
};

/* "40 us", "1.5 s", "2.0 h" */
struct duration_text cli_duration(uint64_t micros);

/* rpc_command, which reports a failure. Returns CLI_DONE or CLI_FAILED. */
int cli_ask(const struct command *command, struct buf *storage, struct span *reply);

/* These load libcrypto. If it is missing, they say so and end the process. */
const struct crypto *cli_crypto(void);
void cli_sha256(uint8_t *digest, struct span bytes);

#endif
