/* utf8.h - makes names from workloads safe to store and to print. Both work in place. */
#ifndef LOCKSTEP_UTF8_H
#define LOCKSTEP_UTF8_H

#include <stddef.h>

/* Replaces each NUL, and each byte that is not part of valid UTF-8, by '?'. */
void utf8__make_valid(char *text, size_t length);
/* Also replaces control characters, so that the text is one line and cannot drive a terminal. */
void utf8__make_printable(char *text);

#endif
