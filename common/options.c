#include "common/options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/option_sources.h"
#include "common/units.h"
#include "common/version.h"

#define MAX_OPTIONS 96
#define HELP_COLUMN 28
/* getopt_long() returns these, clear of every letter. */
#define KEY_VERSION 256
#define KEY_REFERENCE 257
#define KEY_FIRST_ROW 258

struct parser {
	struct option_slot slots[MAX_OPTIONS];
	struct option longs[MAX_OPTIONS + 4];
	const char *config_file;
	char letters[2 * MAX_OPTIONS + 4];
	int count;
};

static const struct option_row config_row = {
	"config", OPTION_STRING, offsetof(struct parser, config_file), "FILE",
	.help = "Read options from this file of NAME = VALUE lines"
};

static void join_choices(const char *const *choices, char *out, size_t size)
{
	size_t used = 0;

	for (int i = 0; choices[i] && used < size; i++)
		used += (size_t)snprintf(out + used, size - used, "%s%s", i ? "|" : "", choices[i]);
}

static int refuse(char *wanted, const char *what)
{
	snprintf(wanted, OPTION_WANTED_BYTES, "%s", what);
	return -EINVAL;
}

static int set_choice(const struct option_row *row, const char *text, int *field, char *wanted)
{
	for (int i = 0; row->choices[i]; i++) {
		if (!strcmp(row->choices[i], text)) {
			*field = i;
			return 0;
		}
	}
	join_choices(row->choices, wanted, OPTION_WANTED_BYTES);
	return -EINVAL;
}

static int set_integer(const struct option_row *row, const char *text, int64_t *field, char *wanted)
{
	if (!units__parse_integer(text, field) && *field >= row->min && *field <= row->max)
		return 0;
	snprintf(wanted, OPTION_WANTED_BYTES, "a whole number from %" PRId64 " to %" PRId64,
		 row->min, row->max);
	return -EINVAL;
}

static int set_quantity(const struct option_row *row, const char *text, uint64_t *field,
			char *wanted)
{
	bool is_size = row->type == OPTION_SIZE;
	double scale = is_size ? 1024 : NS_PER_S;

	if (is_size ? units__parse_size(text, field) : units__parse_duration(text, field))
		return refuse(wanted, is_size ? "a size such as 64M"
					      : "a duration such as 500ms, 2s or 5m");
	if (!row->max || (*field >= (uint64_t)row->min && *field <= (uint64_t)row->max))
		return 0;
	snprintf(wanted, OPTION_WANTED_BYTES, "a value from %.10g%s to %.10g%s",
		 (double)row->min / scale, is_size ? "K" : "s", (double)row->max / scale,
		 is_size ? "K" : "s");
	return -EINVAL;
}

int options__set(const struct option_row *row, const char *text, void *field,
		 char wanted[OPTION_WANTED_BYTES])
{
	switch (row->type) {
	case OPTION_FLAG:
		*(bool *)field = !text || !strcmp(text, "true");
		return *(bool *)field || !strcmp(text, "false") ? 0 : refuse(wanted, "true|false");
	case OPTION_STRING:
		*(const char **)field = text;
		return *text ? 0 : refuse(wanted, "a value");
	case OPTION_LIST:
		return vector__push((struct option_list *)field, text);
	case OPTION_INTEGER:
		return set_integer(row, text, field, wanted);
	case OPTION_DURATION:
	case OPTION_SIZE:
		return set_quantity(row, text, field, wanted);
	case OPTION_PERCENT:
		if (units__parse_percent(text, field))
			return refuse(wanted, "a percentage above 0 and up to 100, such as 0.5%");
		return 0;
	case OPTION_TIME:
		if (units__parse_time(text, clock__unix_ns(), field))
			return refuse(wanted,
				      "a time such as -5m, 2026-01-31T12:00:00Z or Unix seconds");
		return 0;
	case OPTION_CHOICE:
		return set_choice(row, text, field, wanted);
	}
	return -ENOTSUP;
}

static int set_value(const struct option_row *row, const char *text, void *field)
{
	char wanted[OPTION_WANTED_BYTES];
	int err = options__set(row, text, field, wanted);

	if (err == -EINVAL)
		log_error("--%s takes %s, not '%s'", row->name, wanted, text);
	return err;
}

static void print_row(const struct option_row *row, FILE *out)
{
	char choices[256] = "";
	int width = fprintf(out, "  ");

	if (row->letter)
		width += fprintf(out, "-%c, ", row->letter);
	if (row->type == OPTION_CHOICE)
		join_choices(row->choices, choices, sizeof(choices));
	width += fprintf(out, "--%s %s", row->name, row->value ? row->value : choices);
	if (width >= HELP_COLUMN) {
		fputc('\n', out);
		width = 0;
	}
	fprintf(out, "%*s%s", HELP_COLUMN - width, "", row->help);
	if (row->fallback)
		fprintf(out, " (default %s)", row->fallback);
	fputc('\n', out);
}

void options__print_help(const struct option_command *command, FILE *out)
{
	fprintf(out, "Usage: %s %s\n\n%s\n\nOptions:\n", command->name, command->arguments,
		command->summary);
	for (const struct option_group *group = command->groups; group->rows; group++)
		for (const struct option_row *row = group->rows; row->name; row++)
			print_row(row, out);
	if (command->variable_prefix)
		print_row(&config_row, out);
	print_row(&(struct option_row){ .name = "help", .letter = 'h', .help = "Show this text" },
		  out);
	if (command->variable_prefix)
		fprintf(out, "\nEach option is also a variable, such as %sLOG_LEVEL.\n",
			command->variable_prefix);
}

static void print_cell(const char *text, bool is_code)
{
	fputs(is_code && *text ? " `" : " ", stdout);
	for (const char *c = text; *c; c++)
		printf("%s%c", *c == '|' ? "\\" : "", *c);
	fputs(is_code && *text ? "` |" : " |", stdout);
}

static void print_reference(const struct parser *p)
{
	puts("| Option | Default | Meaning |\n|---|---|---|");
	for (const struct option_slot *slot = p->slots; slot < p->slots + p->count; slot++) {
		const struct option_row *row = slot->row;
		char usage[OPTION_WANTED_BYTES];
		int used = snprintf(usage, sizeof(usage), "--%s%s%s", row->name,
				    row->type == OPTION_FLAG ? "" : " ", row->value ?: "");

		if (row->type == OPTION_CHOICE) {
			used -= (int)strlen(row->value ?: "");
			join_choices(row->choices, usage + used, sizeof(usage) - (size_t)used);
		}
		putchar('|');
		print_cell(usage, true);
		print_cell(row->fallback ?: "", true);
		print_cell(row->help, false);
		putchar('\n');
	}
}

static int add_row(struct parser *p, const struct option_row *row, void *fields)
{
	bool has_value = row->type != OPTION_FLAG;
	int i = p->count;

	if (i == MAX_OPTIONS)
		return -E2BIG;
	p->count++;
	p->slots[i] = (struct option_slot){ .row = row, .field = (char *)fields + row->offset };
	p->longs[i] = (struct option){ row->name, has_value, NULL, KEY_FIRST_ROW + i };
	if (row->letter)
		sprintf(strchr(p->letters, '\0'), "%c%s", row->letter, has_value ? ":" : "");
	return row->fallback ? set_value(row, row->fallback, p->slots[i].field) : 0;
}

static int prepare(struct parser *p, const struct option_command *command)
{
	int err = 0;

	sprintf(p->letters, "%s:h", command->stop_at_argument ? "+" : "");
	for (const struct option_group *group = command->groups; group->rows; group++)
		for (const struct option_row *row = group->rows; row->name && !err; row++)
			err = add_row(p, row, group->fields);
	if (command->variable_prefix && !err) {
		err = add_row(p, &config_row, p);
		p->longs[p->count + 2] = (struct option){ "reference", 0, NULL, KEY_REFERENCE };
	}
	p->longs[p->count] = (struct option){ "help", 0, NULL, 'h' };
	p->longs[p->count + 1] = (struct option){ "version", 0, NULL, KEY_VERSION };
	return err;
}

static int take_option(struct parser *p, int key, const char *word, const char *command)
{
	for (int i = 0; i < p->count; i++) {
		if (key == KEY_FIRST_ROW + i || key == p->slots[i].row->letter) {
			p->slots[i].source = OPTION_FROM_FLAG;
			return set_value(p->slots[i].row, optarg, p->slots[i].field);
		}
	}
	if (key == ':')
		log_error("%s needs a value; see '%s --help'", word, command);
	else if (optopt >= KEY_VERSION)
		log_error("%s: this option takes no value; see '%s --help'", word, command);
	else if (optopt)
		log_error("unknown option -%c; see '%s --help'", optopt, command);
	else
		log_error("unknown option %s; see '%s --help'", word, command);
	return -EINVAL;
}

static int read_other_sources(struct parser *p, const char *variable_prefix)
{
	int err = option_sources__read_environment(p->slots, p->count, variable_prefix);

	if (err || !p->config_file)
		return err;
	/* Without the last slot, which is --config itself. */
	return option_sources__read_file(p->slots, p->count - 1, p->config_file);
}

int options__parse(const struct option_command *command, int argc, char **argv, int *status)
{
	struct parser p = { 0 };
	int key;

	*status = EXIT_USAGE;
	if (prepare(&p, command))
		return 0;
	optind = 0;
	while ((key = getopt_long(argc, argv, p.letters, p.longs, NULL)) != -1) {
		if (key == 'h' || key == KEY_VERSION || key == KEY_REFERENCE) {
			if (key == 'h')
				options__print_help(command, stdout);
			else if (key == KEY_REFERENCE)
				print_reference(&p);
			else
				puts("lockstep " LOCKSTEP_VERSION);
			*status = EXIT_SUCCESS;
			return 0;
		}
		if (take_option(&p, key, argv[optind - 1], command->name))
			return 0;
	}
	if (argc - optind < command->min_arguments) {
		log_error("an argument is missing; usage: %s %s", command->name,
			  command->arguments);
		return 0;
	}
	if (command->max_arguments >= 0 && argc - optind > command->max_arguments) {
		log_error("unexpected argument '%s'; usage: %s %s",
			  argv[optind + command->max_arguments], command->name, command->arguments);
		return 0;
	}
	if (command->variable_prefix && read_other_sources(&p, command->variable_prefix))
		return 0;
	*status = EXIT_SUCCESS;
	return optind;
}
