#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/log.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* tests/fuzz/run makes the folder, and names its `corpus` to libFuzzer. */
const char *fuzz__path(const char *name)
{
	static char path[PATH_MAX];
	const char *folder = getenv("FUZZ_FOLDER");

	if (!folder) {
		fputs("FUZZ_FOLDER is not set; use tests/fuzz/run\n", stderr);
		exit(EXIT_FAILURE);
	}
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return path;
}

void fuzz__write(const char *path, struct input input)
{
	FILE *file = fopen(path, "w");

	require(file && fwrite(input.data, 1, input.bytes, file) == input.bytes && !fclose(file));
}

void fuzz__seed(const void *data, size_t bytes)
{
	static int count;
	char name[32];

	snprintf(name, sizeof(name), "corpus/seed-%d", count++);
	fuzz__write(fuzz__path(name), (struct input){ data, bytes });
}

void fuzz__seed_text(uint8_t choice, const char *text)
{
	char *seed;
	int bytes = asprintf(&seed, "%c%s", choice, text);

	require(bytes > 0);
	fuzz__seed(seed, (size_t)bytes);
	free(seed);
}

void input__take(struct input *input, void *out, size_t bytes)
{
	size_t present = MIN(bytes, input->bytes);

	memset(out, 0, bytes);
	memcpy(out, input->data, present);
	input->data += present;
	input->bytes -= present;
}

uint8_t input__byte(struct input *input)
{
	uint8_t byte;

	input__take(input, &byte, 1);
	return byte;
}

char *input__text(struct input input)
{
	char *text = malloc(input.bytes + 1);

	require(text);
	input__take(&input, text, input.bytes + 1);
	return text;
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
	log__set_level(LOG_LEVEL_ERROR);
	target__start();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	target__run((struct input){ data, bytes });
	return 0;
}
