/* tokens.h - bearer tokens and their rights. Once loaded, safe on any thread. */
#ifndef LOCKSTEP_TOKENS_H
#define LOCKSTEP_TOKENS_H

struct tokens;

/*
 * Reads lines of "RIGHTS TOKEN", where RIGHTS is read, capture or read,capture. Returns 0, or
 * -errno after logging the cause, never a token.
 */
int tokens__load(const char *path, struct tokens **out);
void tokens__free(struct tokens *tokens); /* accepts NULL */

/* The enum api_right bits of a token, or 0. Its time does not depend on how much of one matches. */
unsigned int tokens__rights(const struct tokens *tokens, const char *offered);

#endif
