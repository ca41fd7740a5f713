#include "collector/cli/run/job.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "collector/client/client.h"
#include "collector/coordination/fields.h"
#include "collector/monitor/ledger.h"
#include "common/log.h"

#define MAX_STEM_LENGTH 64
#define MAX_FINDINGS_TOLD 5

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) > strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

/* The script says more than its interpreter or launcher does. */
static const char *telling_word(char *const *argv)
{
	char *const *word = argv;

	do {
		if (**word != '-' && !strchr(*word, ' ') &&
		    (ends_with(*word, ".py") || ends_with(*word, ".sh")))
			return *word;
	} while (*++word);
	if (!strncmp(basename(argv[0]), "python", strlen("python")) && argv[1] &&
	    !strcmp(argv[1], "-m") && argv[2])
		return argv[2];
	return argv[0];
}

int run_job__choose_name(const char *data_dir, char *const *argv, char name[RUN_JOB_NAME_BYTES])
{
	char stem[MAX_STEM_LENGTH + 1];
	struct store *store;
	int err = store__open(data_dir, STORE_READ, &store);

	if (err)
		return err;
	snprintf(stem, sizeof(stem), "%s", basename(telling_word(argv)));
	for (char *c = stem; *c; c++)
		if (!isalnum((unsigned char)*c) && (c == stem || !strchr(".-", *c)))
			*c = '_';
	for (int number = 1; !err; number++) {
		struct store_job job;

		snprintf(name, RUN_JOB_NAME_BYTES, "%s-%d", stem, number);
		err = store__job(store, name, &job);
		store_job__clear(&job);
	}
	store__free(store);
	return err == -ENOENT ? 0 : err;
}

/* Writes one word of a shell command, in a form that can be pasted and cannot drive a terminal. */
static void print_word(const char *word)
{
	bool plain = true, printable = true;

	for (const unsigned char *c = (const unsigned char *)word; *c; c++) {
		plain &= isalnum(*c) || strchr("._-/+:@", *c);
		printable &= isprint(*c) && *c != '\'';
	}
	if (plain || printable) {
		fprintf(stderr, plain ? " %s" : " '%s'", word);
		return;
	}
	fputs(" $'", stderr);
	for (const unsigned char *c = (const unsigned char *)word; *c; c++)
		fprintf(stderr, isprint(*c) && !strchr("'\\", *c) ? "%c" : "\\x%02x", *c);
	fputc('\'', stderr);
}

static void suggest(const char *command, const char *name, const char *options,
		    const char *data_option)
{
	bool like_option = *name == '-';

	fprintf(stderr, "  lockstep %s", command);
	if (!like_option)
		print_word(name);
	fputs(options, stderr);
	if (data_option) {
		fputs(" --data", stderr);
		print_word(data_option);
	}
	if (like_option) {
		fputs(" --", stderr);
		print_word(name);
	}
	fputc('\n', stderr);
}

static int find_device_work(const Wire__Batch *batch, UNUSED void *context)
{
	for (size_t i = 0; batch->profile && i < batch->profile->n_totals; i++)
		if (batch->profile->totals[i]->kind == WIRE__KIND__KIND_KERNEL)
			return 1;
	return 0;
}

/* Returns how many there were. A job may be added to, so earlier runs' are left out. */
static size_t tell_findings(struct store *store, const char *job, uint64_t since_ns)
{
	const struct ledger_query query = { .job = job, .from_ns = since_ns };
	json_t *findings;
	size_t count;

	if (ledger__list(store, &query, &findings))
		return 0;
	count = json_array_size(findings);
	for (size_t i = MIN(count, MAX_FINDINGS_TOLD); i--;) {
		const json_t *finding = json_array_get(findings, i);

		log_info("found: %s", field__text(finding, "summary"));
	}
	if (count > MAX_FINDINGS_TOLD)
		log_info("the report has %zu earlier findings", count - MAX_FINDINGS_TOLD);
	json_decref(findings);
	return count;
}

static void describe(struct store *store, const struct store_job *job, const char *data_option,
		     bool captured, uint64_t since_ns)
{
	const struct store_selection selection = { .job = job->name };
	struct api_call call = { .request = &(struct api_request){ .path = "the summary" },
				 .store = store };
	char ranks[48] = "";

	if (job->ranks.count > 1)
		snprintf(ranks, sizeof(ranks), " from %zu ranks", job->ranks.count);
	log_info("job %s has %" PRIu64 " CPU samples%s, in %s", job->name, job->samples, ranks,
		 client__data_dir(data_option));
	api__note_losses(&call, &selection);
	vector__each(note, &call.notes)
		log_info("%s", *note);
	api_call__clear(&call);

	if (tell_findings(store, job->name, since_ns))
		suggest("report", job->name, "", data_option);
	suggest("profile", job->name, "", data_option);
	if (store__each_batch(store, &selection, find_device_work, NULL) > 0)
		suggest("profile", job->name, " --type gpu", data_option);
	suggest("profile", job->name, " --format svg -o flame.svg", data_option);
	if (captured)
		suggest("trace", job->name, " -o trace.json.gz", data_option);
}

void run_job__summarize(const char *data_option, const char *name, bool captured, uint64_t since_ns)
{
	struct store_job job;
	struct store *store;
	int err;

	if (store__open(client__data_dir(data_option), STORE_READ, &store))
		return;
	err = store__job(store, name, &job);
	if (err == -ENOENT)
		log_info(
			"nothing was recorded for job %s; a command this short needs a higher --hz",
			name);
	if (!err)
		describe(store, &job, data_option, captured, since_ns);
	store_job__clear(&job);
	store__free(store);
}
