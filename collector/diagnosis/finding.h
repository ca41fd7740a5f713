/* finding.h - one thing that is wrong with a job, and the verdict over all of them. */
#ifndef LOCKSTEP_DIAGNOSIS_FINDING_H
#define LOCKSTEP_DIAGNOSIS_FINDING_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/macros.h"
#include "common/vector.h"

enum finding_kind {
	FINDING_STRAGGLER,
	FINDING_HANG,
	FINDING_DEAD_RANK,
	FINDING_JOB_SLOWDOWN, /* names no ranks */
	FINDING_IMBALANCE,    /* names no ranks */
	FINDING_GPU_IDLE,     /* its ranks are those that suffer */
};

enum finding_cause {
	CAUSE_UNKNOWN,
	CAUSE_SLOW_GPU,
	CAUSE_PYTHON_FUNCTION,
	CAUSE_GC,
	CAUSE_DATA_LOADER,
	CAUSE_CPU_CONTENTION,
	CAUSE_CPU_THROTTLING,
	CAUSE_RANK_MISSING,
	CAUSE_DIFFERENT_COLLECTIVE,
	CAUSE_ALL_INSIDE,
	CAUSE_KILLED,
	CAUSE_EXITED,
	CAUSE_NODE_SILENT,
	CAUSE_UNEVEN_WORK,
};

/* Where the culprit differs from its peers. What is unknown is NULL, or 0. */
struct finding_place {
	char *function, *file, *kernel;
	uint32_t line;
};

/* It owns all that it points to. Texts are valid UTF-8, and may hold a user's control characters.
 */
struct finding {
	enum finding_kind kind;
	enum finding_cause cause;
	VECTOR(int32_t) ranks; /* ascending */
	VECTOR(char *) nodes;  /* of those ranks, each once */
	char *summary;
	VECTOR(char *) evidence; /* sentences */
	double cost_percent;     /* of the job's time; 0 if unknown */
	struct finding_place where;
	uint64_t start_ns, end_ns; /* Unix time over which it was seen */
	bool incomplete;           /* one of the functions below ran out of memory */
};

const char *finding_kind__name(enum finding_kind kind);    /* such as "dead_rank" */
const char *finding_cause__name(enum finding_cause cause); /* such as "slow_gpu" */

/* These fill in a finding that began as all zeros. They copy their texts. */
void finding__add_rank(struct finding *finding, int32_t rank, const char *node);
void finding__summarize(struct finding *finding, const char *format, ...) PRINTF(2);
void finding__add_evidence(struct finding *finding, const char *format, ...) PRINTF(2);
void finding__set_code(struct finding *finding, const char *function, const char *file,
		       uint32_t line);
void finding__set_kernel(struct finding *finding, const char *kernel);
void finding__clear(struct finding *finding);

/* Whether the two are of one kind and name the same ranks. */
bool finding__is_like(const struct finding *a, const struct finding *b);

/*
 * {kind, cause, ranks, nodes, summary, evidence, cost: {percent} or null, where: {function, file,
 * line, kernel} or null, start_ns, end_ns}. NULL when out of memory.
 */
json_t *finding__json(const struct finding *finding);

enum verdict_state {
	VERDICT_TOO_LITTLE_EVIDENCE,
	VERDICT_HEALTHY,
	VERDICT_FINDINGS,
};

struct verdict {
	enum verdict_state state;
	char reason[384]; /* sentences of our own, with no user's text */
};

const char *verdict_state__name(enum verdict_state state);
json_t *verdict__json(const struct verdict *verdict); /* {state, reason}, or NULL */

#endif
