/* text_file.h - reads the small files that people type, whatever saved them. Safe on any thread. */
#ifndef LOCKSTEP_TEXT_FILE_H
#define LOCKSTEP_TEXT_FILE_H

#include <stddef.h>

#define TEXT_FILE_MAX_BYTES ((size_t)1 << 20)

/*
 * Both give a string that the caller frees, with no byte order mark and with "\n" for each line
 * end. UTF-16 and UTF-32 with a mark become UTF-8; other bytes are left alone. They return 0,
 * -EILSEQ for what is not text, -EFBIG or another -errno, and log nothing.
 */
int text_file__decode(const void *data, size_t bytes, char **out);
int text_file__read(const char *path, char **out);
/* One of their results in words. */
const char *text_file__explain(int err);

/* Cuts the white space off both ends, in place. */
char *text_file__trim(char *text);

#endif
