#include "collector/import/scanner.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#define BLOCK_BYTES (256 << 10)
#define WORD_BYTES sizeof(uint64_t)
#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))
#define MAX_MEMBERS 1024
#define MAX_INNER_MEMBERS 768 /* leaves room for the outer ones that follow */
#define BOM "\xef\xbb\xbf"

struct scanner {
	struct input *input;
	struct scan_fault *fault;
	const char *stopped; /* why no more can be read */

	char *at, *end; /* in `block`; a NUL follows `end` */
	uint64_t before, line, line_start;
	struct scan_position value_start;

	/* Has room for the longest value, of which only the pages in use cost memory. */
	char *text, *out;
	struct scan_member members[MAX_MEMBERS];
	size_t member_count;
	char block[BLOCK_BYTES + WORD_BYTES];
};

static bool refill(struct scanner *s)
{
	ssize_t count = 0;
	const char *reason;

	s->before += (uint64_t)(s->end - s->block);
	if (s->out - s->text > SCANNER_MAX_VALUE_BYTES)
		s->stopped = "one event or value is over the limit of 32 MiB";
	else if (s->before > SCANNER_MAX_STREAM_BYTES)
		s->stopped = "the file is over the limit of 64 GiB";
	if (!s->stopped) {
		count = input__read(s->input, s->block, BLOCK_BYTES, &reason);
		s->stopped = count < 0 ? reason : NULL;
	}
	s->at = s->block;
	s->end = s->block + MAX(count, 0);
	*s->end = '\0';
	return count > 0;
}

static inline int current(struct scanner *s)
{
	return s->at < s->end || refill(s) ? (unsigned char)*s->at : SCANNER_END;
}

static inline void keep(struct scanner *s)
{
	*s->out++ = *s->at++;
}

static struct scan_position position(const struct scanner *s)
{
	uint64_t byte = s->before + (uint64_t)(s->at - s->block);

	return (struct scan_position){ s->line, byte - s->line_start + 1, byte };
}

struct scanner *scanner__open(struct input *input, struct scan_fault *fault)
{
	struct scanner *s = calloc(1, sizeof(*s));

	if (!s)
		return NULL;
	/* The limit is checked between blocks, and "null" is longer than "NaN". */
	s->text = s->out = malloc(SCANNER_MAX_VALUE_BYTES + 2 * BLOCK_BYTES);
	if (!s->text) {
		free(s);
		return NULL;
	}
	s->input = input;
	s->fault = fault;
	s->at = s->end = s->block;
	s->line = 1;
	if (refill(s) && !strncmp(s->at, BOM, strlen(BOM)))
		s->at += strlen(BOM);
	return s;
}

void scanner__free(struct scanner *scanner)
{
	if (scanner)
		free(scanner->text);
	free(scanner);
}

static inline int peek(struct scanner *s)
{
	for (;;) {
		char *at = s->at;
		int byte;

		while (*at == ' ')
			at++;
		s->at = at;
		if ((unsigned char)*at > ' ')
			return (unsigned char)*at;
		byte = current(s);
		if (byte == '\n') {
			s->line++;
			s->line_start = s->before + (uint64_t)(s->at - s->block) + 1;
		} else if (byte != ' ' && byte != '\r' && byte != '\t') {
			return byte;
		}
		s->at++;
	}
}

int scanner__peek(struct scanner *scanner)
{
	return peek(scanner);
}

bool scanner__accept(struct scanner *scanner, char byte)
{
	bool found = peek(scanner) == byte;

	scanner->at += found;
	return found;
}

int scanner__unexpected(struct scanner *scanner, const char *wanted)
{
	struct scan_fault *fault = scanner->fault;
	int byte = current(scanner);

	fault->position = position(scanner);
	if (byte == SCANNER_END)
		snprintf(fault->reason, sizeof(fault->reason), "%s",
			 scanner->stopped
				 ?: fault->position.byte ? "the file is cut short"
							 : "the file is empty");
	else
		snprintf(fault->reason, sizeof(fault->reason),
			 isascii(byte) && isprint(byte) ? "expected %s, but found '%c'"
							: "expected %s, but found byte 0x%02x",
			 wanted, byte);
	return -EBADMSG;
}

int scanner__reject(struct scanner *scanner, const char *format, ...)
{
	va_list args;

	scanner->fault->position = scanner->value_start;
	va_start(args, format);
	vsnprintf(scanner->fault->reason, sizeof(scanner->fault->reason), format, args);
	va_end(args);
	return -EBADMSG;
}

int scanner__end(struct scanner *scanner)
{
	if (peek(scanner) == SCANNER_END && !scanner->stopped)
		return 0;
	return scanner__unexpected(scanner, "the end of the file");
}

static int scan_escape(struct scanner *s)
{
	int letter;

	keep(s);
	letter = current(s);
	if (letter <= 0 || !strchr("\"\\/bfnrtu", letter))
		return scanner__unexpected(s, "an escape such as \\n or \\\\");
	keep(s);
	for (int i = 0; letter == 'u' && i < 4; i++) {
		if (!isxdigit(current(s)))
			return scanner__unexpected(s, "a hexadecimal digit");
		keep(s);
	}
	return 0;
}

/* Copies a word at a time, up to a quote, a backslash or a control character such as the NUL. */
static inline void keep_plain_run(struct scanner *s)
{
	char *at = s->at, *out = s->out;
	uint64_t word, stops;
	size_t plain;

	do {
		memcpy(&word, at, WORD_BYTES);
		memcpy(out, &word, WORD_BYTES);
		word = le64toh(word);
		stops = ((word - EACH_BYTE(' ')) | ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
			 ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1))) &
			~word & EACH_BYTE(0x80);
		plain = stops ? (size_t)__builtin_ctzll(stops) / 8 : WORD_BYTES;
		at += plain;
		out += plain;
	} while (!stops);
	s->at = at;
	s->out = out;
}

static inline int scan_string(struct scanner *s)
{
	keep(s);
	for (;;) {
		int byte, err;

		keep_plain_run(s);
		byte = current(s);
		if (byte == '"') {
			keep(s);
			return 0;
		}
		if (byte < ' ')
			return scanner__unexpected(s, "text or a closing quote");
		err = byte == '\\' ? scan_escape(s) : 0;
		if (err)
			return err;
	}
}

static inline bool is_digit(int byte)
{
	return byte >= '0' && byte <= '9';
}

static inline int scan_digits(struct scanner *s)
{
	if (!is_digit(current(s)))
		return scanner__unexpected(s, "a digit");
	do {
		char *at = s->at, *out = s->out;

		while (is_digit(*at))
			*out++ = *at++;
		s->at = at;
		s->out = out;
	} while (is_digit(current(s)));
	return 0;
}

static int scan_word(struct scanner *s, const char *word, const char *meaning)
{
	for (const char *letter = word; *letter; letter++, s->at++)
		if (current(s) != *letter)
			return scanner__unexpected(s, "a value");
	s->out = mempcpy(s->out, meaning, strlen(meaning));
	return 0;
}

static int scan_number(struct scanner *s)
{
	int err = 0;

	if (*s->at == '-') {
		keep(s);
		if (current(s) == 'I') {
			s->out--;
			return scan_word(s, "Infinity", "null");
		}
	}
	if (current(s) == '0')
		keep(s);
	else
		err = scan_digits(s);
	if (!err && current(s) == '.') {
		keep(s);
		err = scan_digits(s);
	}
	if (err || (current(s) != 'e' && current(s) != 'E'))
		return err;
	keep(s);
	if (current(s) == '+' || current(s) == '-')
		keep(s);
	return scan_digits(s);
}

static int scan_value(struct scanner *s, int depth);

/* NOLINTBEGIN(misc-no-recursion): SCANNER_MAX_DEPTH bounds it */
static int scan_member(struct scanner *s, int depth)
{
	struct scan_member unlisted, *member = &unlisted;
	int err;

	if (depth <= 2 && s->member_count < (depth == 1 ? MAX_MEMBERS : MAX_INNER_MEMBERS))
		member = &s->members[s->member_count++];
	if (peek(s) != '"')
		return scanner__unexpected(s, "a name in quotes");
	member->inner = depth > 1;
	member->key.at = s->out + 1;
	err = scan_string(s);
	if (err)
		return err;
	member->key.length = (size_t)(s->out - 1 - member->key.at);
	if (peek(s) != ':')
		return scanner__unexpected(s, "':'");
	keep(s);
	member->value.at = s->out;
	err = scan_value(s, depth);
	member->value.length = (size_t)(s->out - member->value.at);
	return err;
}

static int scan_container(struct scanner *s, int depth, char closer)
{
	if (depth > SCANNER_MAX_DEPTH) {
		s->value_start = position(s);
		return scanner__reject(s, "values are nested deeper than the limit of %d",
				       SCANNER_MAX_DEPTH);
	}
	keep(s);
	for (bool more = peek(s) != closer; more;) {
		int err = closer == '}' ? scan_member(s, depth) : scan_value(s, depth);

		if (err)
			return err;
		more = peek(s) == ',';
		if (more)
			keep(s);
	}
	if (peek(s) != closer)
		return scanner__unexpected(s, closer == '}' ? "',' or '}'" : "',' or ']'");
	keep(s);
	return 0;
}

static int scan_value(struct scanner *s, int depth)
{
	switch (peek(s)) {
	case '"':
		return scan_string(s);
	case '-':
	case '0' ... '9':
		return scan_number(s);
	case '{':
		return scan_container(s, depth + 1, '}');
	case '[':
		return scan_container(s, depth + 1, ']');
	case 't':
		return scan_word(s, "true", "true");
	case 'f':
		return scan_word(s, "false", "false");
	case 'N':
		return scan_word(s, "NaN", "null");
	case 'I':
		return scan_word(s, "Infinity", "null");
	default:
		return scan_word(s, "null", "null");
	}
}
/* NOLINTEND(misc-no-recursion) */

int scanner__value(struct scanner *scanner, struct scan_value *out)
{
	int err;

	scanner->out = scanner->text;
	scanner->member_count = 0;
	peek(scanner);
	scanner->value_start = position(scanner);
	err = scan_value(scanner, 0);
	*out = (struct scan_value){ { scanner->text, (size_t)(scanner->out - scanner->text) },
				    scanner->members,
				    scanner->member_count };
	return err;
}
