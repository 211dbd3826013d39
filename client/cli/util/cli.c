#include "client/cli/util/cli.h"

#include "client/util/crypto.h"
#include "proto/util/suggest.h"
#include "proto/util/units.h"

#include <stdlib.h>
#include <string.h>

#define FLAGS_MAX 32

const struct cli_command *cli_current;

__attribute__((format(printf, 1, 0))) static void complain(const char *format, va_list args)
{
	SCOPED(buf) text = { 0 };

	buf_vprintf(&text, format, args);
	while (text.len && text.data[text.len - 1] == '\n')
		text.len--;
	fflush(stdout);
	fputs("cubinctl: ", stderr);
	cli_print_lines(stderr, buf_text(&text) ? buf_text(&text) : "out of memory");
	fputc('\n', stderr);
}

int cli_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	complain(format, args);
	va_end(args);
	return CLI_FAILED;
}

int cli_usage_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	complain(format, args);
	va_end(args);
	if (cli_current)
		fprintf(stderr, "usage: cubinctl %s %s\n", cli_current->name, cli_current->usage);
	else
		fputs("`cubinctl --help` lists the commands.\n", stderr);
	return CLI_USAGE;
}

int cli_print_help(const struct cli_command *command)
{
	printf("usage: cubinctl %s %s\n\n%s.\n\n%s", command->name, command->usage,
	       command->summary, command->help);
	return CLI_DONE;
}

static int refuse_flag(const char *word, const struct option *longs)
{
	size_t dashes = strspn(word, "-"), len = strcspn(word, "=");
	struct suggestion near = { .typed = span_of(word + dashes, len - dashes) };
	const char *begun = NULL;

	for (; longs->name; longs++) {
		suggest_consider(&near, longs->name);
		if (dashes != 2 || !near.typed.len || strncmp(longs->name, word + 2, len - 2) != 0)
			continue;
		if (word[len] && longs->has_arg == no_argument && !longs->name[len - 2])
			return cli_usage_error("--%s takes no value", longs->name);
		if (begun)
			return cli_usage_error("%.*s could be --%s or --%s", (int)len, word, begun,
					       longs->name);
		begun = longs->name;
	}
	if (!near.name)
		return cli_usage_error("unknown option %.*s", (int)len, word);
	return cli_usage_error("unknown option %.*s (did you mean --%s?)", (int)len, word,
			       near.name);
}

/* getopt stays on a word such as "-json" until it has read its last letter. */
static const char *refused_word(int argc, char **argv, int before)
{
	bool stepped = optind > before && argv[optind - 1][0] == '-' && argv[optind - 1][1];

	return argv[stepped || optind >= argc ? optind - 1 : optind];
}

static int take_flag(const struct cli_flag *flag)
{
	switch (flag->type) {
	case CLI_SWITCH:
		*(bool *)flag->target = true;
		return CLI_DONE;
	case CLI_TEXT:
		*(const char **)flag->target = optarg;
		return CLI_DONE;
	case CLI_COUNT:
		if (parse_count(optarg, flag->target) && *(uint64_t *)flag->target)
			return CLI_DONE;
		return cli_usage_error("--%s takes a number above zero, not \"%s\"", flag->name,
				       optarg);
	case CLI_DURATION:
		if (parse_duration(optarg, flag->target) && *(uint64_t *)flag->target)
			return CLI_DONE;
		return cli_usage_error("--%s takes a time such as 5s, 90m, 12h or 7d, not \"%s\"",
				       flag->name, optarg);
	default:
		return flag->take(flag->target, optarg);
	}
}

void cli_parse(int argc, char **argv, const struct cli_flag *flags, int least, int most)
{
	struct option longs[FLAGS_MAX] = { { "help", no_argument, NULL, 'h' } };
	char shorts[2 * FLAGS_MAX], *end = stpcpy(shorts, most == CLI_COMMAND_LINE ? "+:h" : ":h");

	for (int i = 0; flags && flags[i].name; i++) {
		int has_arg = flags[i].type == CLI_CALL_OPTIONAL ? optional_argument
								 : flags[i].type != CLI_SWITCH;
		longs[i + 1] = (struct option){ flags[i].name, has_arg, NULL,
						flags[i].letter ? flags[i].letter : 256 + i };
		if (flags[i].letter)
			end += sprintf(end, "%c%s", flags[i].letter, has_arg ? ":" : "");
	}
	for (int before = optind, option;
	     (option = getopt_long(argc, argv, shorts, longs, NULL)) != -1; before = optind) {
		int status = CLI_DONE;
		if (option == 'h')
			exit(cli_print_help(cli_current));
		if (option == ':')
			status = cli_usage_error("%s needs a value", argv[optind - 1]);
		if (option == '?')
			status = refuse_flag(refused_word(argc, argv, before), longs);
		for (int i = 0; flags && flags[i].name; i++)
			if (longs[i + 1].val == option)
				status = take_flag(&flags[i]);
		if (status != CLI_DONE)
			exit(status);
	}
	if (argc - optind < least)
		exit(cli_usage_error("an argument is missing"));
	if (most != CLI_COMMAND_LINE && argc - optind > most)
		exit(cli_usage_error("unexpected argument %s", argv[optind + most]));
}

int cli_take_choice(const char *flag, const char *const *names, size_t count)
{
	struct suggestion near = { .typed = span_of_text(optarg) };
	SCOPED(buf) said = { 0 };

	for (size_t i = 0; i < count; i++)
		if (strcmp(names[i], optarg) == 0)
			return (int)i;
	for (size_t i = 0; i < count; i++) {
		suggest_consider(&near, names[i]);
		buf_printf(&said, "%s%s", !i ? "" : i + 1 < count ? ", " : " or ", names[i]);
	}
	buf_printf(&said, ", not \"%s\"", optarg);
	if (near.name)
		buf_printf(&said, " (did you mean %s?)", near.name);
	cli_usage_error("%s takes %s", flag, buf_text(&said) ? buf_text(&said) : "another value");
	return -1;
}

int cli_ask(const struct command *command, struct buf *storage, struct span *reply)
{
	struct why why;

	return rpc_command(command, storage, reply, &why) ? cli_fail("%s", why.text) : CLI_DONE;
}

const struct crypto *cli_crypto(void)
{
	struct why why;

	if (crypto_load(&why) < 0)
		exit(cli_fail("this command cannot run: %s", why.text));
	return crypto_get();
}

void cli_sha256(uint8_t *digest, struct span bytes)
{
	cli_crypto();
	sha256_of(digest, bytes);
}
