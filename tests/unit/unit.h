/* unit.h - cmocka, after the headers that it needs. */
#ifndef LOCKSTEP_TEST_UNIT_H
#define LOCKSTEP_TEST_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/macros.h"

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		const char *text_ = (text);                                                        \
		if (!text_ || !strstr(text_, part))                                                \
			fail_msg("\"%s\" lacks \"%s\"", text_ ? text_ : "(null)", part);           \
	} while (0)

#endif
