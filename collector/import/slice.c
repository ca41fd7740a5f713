#include "collector/import/slice.h"

#include <stdlib.h>
#include <unistr.h>

#include "common/macros.h"
#include "common/utf8.h"

#define LARGEST_EXPONENT 1000
#define ESCAPE_BYTES 6 /* \uXXXX */

bool slice__has(struct slice slice, const char *text)
{
	return slice.at && memmem(slice.at, slice.length, text, strlen(text));
}

struct slice slice__unquote(struct slice value)
{
	if (value.length >= 2 && value.at[0] == '"')
		return (struct slice){ value.at + 1, value.length - 2 };
	return value;
}

static uint32_t read_unit(const char *escape)
{
	const char digits[] = { escape[2], escape[3], escape[4], escape[5], '\0' };

	return (uint32_t)strtoul(digits, NULL, 16);
}

static uint32_t read_escape(const char **cursor, const char *end)
{
	static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
	const char *at = *cursor, *letter = strchr(letters, at[1]);
	uint32_t unit, low;

	if (at[1] != 'u') {
		*cursor += 2;
		return (uint8_t)(letter ? meanings[letter - letters] : at[1]);
	}
	unit = read_unit(at);
	*cursor = at += ESCAPE_BYTES;
	if (unit < 0xd800 || unit > 0xdfff)
		return unit ?: '?';
	low = end - at >= ESCAPE_BYTES && at[0] == '\\' && at[1] == 'u' ? read_unit(at) : 0;
	if (unit > 0xdbff || low < 0xdc00 || low > 0xdfff)
		return '?';
	*cursor += ESCAPE_BYTES;
	return 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
}

size_t slice__decode(struct slice value, char *out, size_t room)
{
	const struct slice text = slice__unquote(value);
	const char *at = text.at ?: "", *end = at + text.length;
	size_t length = 0;

	while (at < end && length + 1 < room) {
		const char *escape = memchr(at, '\\', (size_t)(end - at)) ?: end;
		size_t plain = MIN((size_t)(escape - at), room - 1 - length);
		int bytes;

		memcpy(out + length, at, plain);
		length += plain;
		at += plain;
		if (at != escape || at == end)
			break;
		bytes = u8_uctomb((uint8_t *)out + length, read_escape(&at, end),
				  (int)MIN(room - 1 - length, 4));
		if (bytes < 0)
			break;
		length += (size_t)bytes;
	}
	out[length] = '\0';
	utf8__make_valid(out, length);
	return length;
}

static const char *skip_digits(const char *at, const char *end)
{
	while (at < end && *at >= '0' && *at <= '9')
		at++;
	return at;
}

static bool read_exponent(const char *at, const char *end, int64_t *out)
{
	bool negative;

	*out = 0;
	if (at == end)
		return true;
	if ((*at != 'e' && *at != 'E') || ++at == end)
		return false;
	negative = *at == '-';
	at += negative || *at == '+';
	if (at == end || skip_digits(at, end) != end)
		return false;
	for (; at < end; at++)
		*out = MIN(*out * 10 + (*at - '0'), LARGEST_EXPONENT);
	*out = negative ? -*out : *out;
	return true;
}

bool slice__fixed(struct slice value, int decimals, int64_t *out)
{
	const struct slice text = slice__unquote(value);
	const char *at = text.at ?: "", *end = at + text.length, *point, *last;
	bool negative = at < end && *at == '-';
	int64_t wanted, sum = 0;

	at += negative;
	point = skip_digits(at, end);
	last = point < end && *point == '.' ? skip_digits(point + 1, end) : point;
	if (point == at || !read_exponent(last, end, &wanted))
		return false;
	for (wanted += point - at + decimals; wanted >= 0; wanted--) {
		int digit;

		at += at == point && at < last;
		digit = at < last ? *at++ - '0' : 0;
		if (wanted && __builtin_mul_overflow(sum, 10, &sum))
			return false;
		if (__builtin_add_overflow(sum, wanted ? digit : digit >= 5, &sum))
			return false;
	}
	*out = negative ? -sum : sum;
	return true;
}

int64_t slice__integer(struct slice value, int64_t otherwise)
{
	int64_t number;

	return slice__fixed(value, 0, &number) ? number : otherwise;
}
