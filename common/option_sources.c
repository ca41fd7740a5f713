#include "common/option_sources.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "common/log.h"
#include "common/text_file.h"

#define NAME_BYTES 96

/* Fields point into these, as they do into argv. */
static VECTOR(char *) texts;

static int keep(char *text)
{
	if (text && !vector__push(&texts, text))
		return 0;
	free(text);
	log_error("cannot read the options: out of memory");
	return -ENOMEM;
}

static const char *as_flag(const char *text)
{
	static const char *const words[][2] = {
		{ "false", "true" }, { "no", "yes" }, { "off", "on" }, { "0", "1" }
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(words); i++)
		if (!strcasecmp(text, words[i / 2][i % 2]))
			return words[0][i % 2];
	return text;
}

static int set(struct option_slot *slot, enum option_source source, const char *text,
	       const char *where)
{
	char wanted[OPTION_WANTED_BYTES];
	int err;

	if (slot->source > source || !*text)
		return 0;
	slot->source = source;
	err = options__set(slot->row, slot->row->type == OPTION_FLAG ? as_flag(text) : text,
			   slot->field, wanted);
	if (err == -EINVAL)
		log_error("%s takes %s, not '%s'", where, wanted, text);
	return err;
}

static const char *variable_of(const char *prefix, const struct option_row *row,
			       char out[NAME_BYTES])
{
	snprintf(out, NAME_BYTES, "%s%s", prefix, row->name);
	for (char *c = out; *c; c++)
		*c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
	return out;
}

/* Unknown variables with the prefix are no error: Kubernetes makes some for every Service. */
int option_sources__read_environment(struct option_slot *slots, int count, const char *prefix)
{
	int err = 0;

	for (struct option_slot *slot = slots; slot < slots + count && !err; slot++) {
		const char *separators = slot->row->type == OPTION_LIST ? "\n" : "";
		char name[NAME_BYTES];
		char *rest = getenv(variable_of(prefix, slot->row, name));

		if (!rest)
			continue;
		rest = strdup(rest);
		err = keep(rest);
		while (!err && rest)
			err = set(slot, OPTION_FROM_ENVIRONMENT,
				  text_file__trim(strsep(&rest, separators)), name);
	}
	return err;
}

/* Takes off a pair of quotes, or else a comment that follows white space. */
static char *bare_value(char *text)
{
	char *close = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;

	if (close && strchr("#", close[1 + strspn(close + 1, " \t")])) {
		*close = '\0';
		return text + 1;
	}
	for (char *c = text; *c; c++) {
		if (*c == '#' && (c == text || isblank((unsigned char)c[-1]))) {
			*c = '\0';
			break;
		}
	}
	return text_file__trim(text);
}

static struct option_slot *find(struct option_slot *slots, int count, char *name)
{
	name += strspn(name, "-");
	for (char *c = name; *c; c++)
		*c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
	for (struct option_slot *slot = slots; slot < slots + count; slot++)
		if (!strcmp(slot->row->name, name))
			return slot;
	return NULL;
}

/* A line may hold a secret, so a message repeats only a name, or a value that is no string. */
static int read_line(struct option_slot *slots, int count, char *line, const char *place)
{
	char *name = text_file__trim(strsep(&line, "="));
	char where[PATH_MAX + NAME_BYTES];
	struct option_slot *slot = find(slots, count, name);

	if (!line && (!slot || slot->row->type != OPTION_FLAG)) {
		log_error("%s: expected NAME = VALUE", place);
		return -EINVAL;
	}
	if (!slot) {
		log_error("%s: there is no option '%.*s'; see --help", place,
			  (int)strcspn(name, " \t:"), name);
		return -EINVAL;
	}
	snprintf(where, sizeof(where), "%s: %s", place, slot->row->name);
	return set(slot, OPTION_FROM_FILE, line ? bare_value(text_file__trim(line)) : "true",
		   where);
}

int option_sources__read_file(struct option_slot *slots, int count, const char *path)
{
	char *rest, place[PATH_MAX + 32];
	int err = text_file__read(path, &rest);

	if (err) {
		log_error("cannot read the options in %s: %s", path, text_file__explain(err));
		return err;
	}
	err = keep(rest);
	for (int number = 1; rest && !err; number++) {
		char *line = text_file__trim(strsep(&rest, "\n"));

		snprintf(place, sizeof(place), "%s, line %d", path, number);
		if (*line && *line != '#')
			err = read_line(slots, count, line, place);
	}
	return err;
}
