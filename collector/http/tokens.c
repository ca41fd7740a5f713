#include "collector/http/tokens.h"

#include <errno.h>
#include <string.h>

#include "collector/api/api.h"
#include "common/log.h"
#include "common/text_file.h"

#define MIN_TOKEN_LENGTH 16
#define MAX_TOKEN_LENGTH 255
#define BLANKS " \t\r\n"

struct token {
	char text[MAX_TOKEN_LENGTH + 1]; /* padded with NULs */
	unsigned int rights;
};

struct tokens {
	VECTOR(struct token) list;
};

static unsigned int parse_rights(char *text)
{
	unsigned int rights = 0;

	for (const char *word; (word = strsep(&text, ","));) {
		if (!strcmp(word, "read"))
			rights |= API_RIGHT_READ;
		else if (!strcmp(word, "capture"))
			rights |= API_RIGHT_CAPTURE;
		else
			return 0;
	}
	return rights;
}

static int add_line(struct tokens *tokens, char *line, const char *path, int number)
{
	char *rest, *rights = strtok_r(line, BLANKS, &rest);
	struct token token = { 0 };
	const char *text;

	if (!rights || *rights == '#')
		return 0;
	text = strtok_r(NULL, BLANKS, &rest);
	token.rights = parse_rights(rights);
	if (!token.rights || !text || strtok_r(NULL, BLANKS, &rest)) {
		log_error("%s:%d: write 'read TOKEN', 'capture TOKEN' or 'read,capture TOKEN'",
			  path, number);
		return -EINVAL;
	}
	if (strlen(text) < MIN_TOKEN_LENGTH || strlen(text) > MAX_TOKEN_LENGTH) {
		log_error(
			"%s:%d: a token has %d to %d characters; `openssl rand -hex 16` makes one",
			path, number, MIN_TOKEN_LENGTH, MAX_TOKEN_LENGTH);
		return -EINVAL;
	}
	snprintf(token.text, sizeof(token.text), "%s", text);
	return vector__push(&tokens->list, token);
}

int tokens__load(const char *path, struct tokens **out)
{
	char *text = NULL, *rest;
	int err = text_file__read(path, &text);
	struct tokens *tokens;

	if (err) {
		log_error("cannot read the tokens in %s: %s", path, text_file__explain(err));
		return -EIO;
	}
	tokens = calloc(1, sizeof(*tokens));
	err = tokens ? 0 : -ENOMEM;
	rest = text;
	for (int number = 1; !err && rest; number++)
		err = add_line(tokens, strsep(&rest, "\n"), path, number);
	free(text);
	if (!err && !tokens->list.count) {
		log_error("%s holds no token; add a line such as 'read,capture TOKEN'", path);
		err = -EINVAL;
	}
	if (err) {
		tokens__free(tokens);
		return err;
	}
	*out = tokens;
	return 0;
}

void tokens__free(struct tokens *tokens)
{
	if (tokens)
		vector__free(&tokens->list);
	free(tokens);
}

unsigned int tokens__rights(const struct tokens *tokens, const char *offered)
{
	char padded[MAX_TOKEN_LENGTH + 1] = { 0 };
	unsigned int rights = 0;

	if (snprintf(padded, sizeof(padded), "%s", offered) > MAX_TOKEN_LENGTH)
		return 0;
	vector__each(token, &tokens->list) {
		volatile unsigned char difference = 0; /* so that the loop cannot end early */

		for (size_t i = 0; i < sizeof(padded); i++)
			difference |= (unsigned char)(padded[i] ^ token->text[i]);
		rights |= difference ? 0 : token->rights;
	}
	return rights;
}
