#include "common/utf8.h"

#include <stdint.h>
#include <string.h>
#include <unistr.h>

void utf8__make_valid(char *text, size_t length)
{
	uint8_t *at = (uint8_t *)text, *end = at + length;

	while ((at = (uint8_t *)u8_check(at, (size_t)(end - at))))
		*at++ = '?';
	while ((at = memchr(text, '\0', length)))
		*at = '?';
}

void utf8__make_printable(char *text)
{
	utf8__make_valid(text, strlen(text));
	for (uint8_t *at = (uint8_t *)text; *at; at++) {
		if (*at < 0x20 || *at == 0x7f)
			*at = *at == '\n' || *at == '\t' || *at == '\r' ? ' ' : '?';
		else if (at[0] == 0xc2 && at[1] < 0xa0) /* U+0080 to U+009F */
			at[0] = at[1] = '?';
	}
}
