#include "collector/diagnosis/finding.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *finding_kind__name(enum finding_kind kind)
{
	static const char *const names[] = {
		[FINDING_STRAGGLER] = "straggler", [FINDING_HANG] = "hang",
		[FINDING_DEAD_RANK] = "dead_rank", [FINDING_JOB_SLOWDOWN] = "job_slowdown",
		[FINDING_IMBALANCE] = "imbalance", [FINDING_GPU_IDLE] = "gpu_idle",
	};

	return names[kind];
}

const char *finding_cause__name(enum finding_cause cause)
{
	static const char *const names[] = {
		[CAUSE_UNKNOWN] = "unknown",
		[CAUSE_SLOW_GPU] = "slow_gpu",
		[CAUSE_PYTHON_FUNCTION] = "python_function",
		[CAUSE_GC] = "gc",
		[CAUSE_DATA_LOADER] = "data_loader",
		[CAUSE_CPU_CONTENTION] = "cpu_contention",
		[CAUSE_CPU_THROTTLING] = "cpu_throttling",
		[CAUSE_RANK_MISSING] = "rank_missing",
		[CAUSE_DIFFERENT_COLLECTIVE] = "different_collective",
		[CAUSE_ALL_INSIDE] = "all_inside",
		[CAUSE_KILLED] = "killed",
		[CAUSE_EXITED] = "exited",
		[CAUSE_NODE_SILENT] = "node_silent",
		[CAUSE_UNEVEN_WORK] = "uneven_work",
	};

	return names[cause];
}

const char *verdict_state__name(enum verdict_state state)
{
	static const char *const names[] = {
		[VERDICT_TOO_LITTLE_EVIDENCE] = "too_little_evidence",
		[VERDICT_HEALTHY] = "healthy",
		[VERDICT_FINDINGS] = "findings",
	};

	return names[state];
}

static void set_text(struct finding *finding, char **field, const char *text)
{
	free(*field);
	*field = NULL;
	if (text && text[0]) {
		*field = strdup(text);
		finding->incomplete |= !*field;
	}
}

static void add_node(struct finding *finding, const char *node)
{
	char *copy;

	/* From the end, since neighbouring ranks share a node. */
	for (size_t i = finding->nodes.count; i > 0; i--)
		if (!strcmp(finding->nodes.items[i - 1], node))
			return;
	copy = strdup(node);
	if (!copy || vector__push(&finding->nodes, copy)) {
		free(copy);
		finding->incomplete = true;
	}
}

void finding__add_rank(struct finding *finding, int32_t rank, const char *node)
{
	size_t at = finding->ranks.count;

	if (node)
		add_node(finding, node);
	if (rank < 0)
		return;
	if (vector__push(&finding->ranks, rank)) {
		finding->incomplete = true;
		return;
	}
	for (; at > 0 && finding->ranks.items[at - 1] > rank; at--)
		finding->ranks.items[at] = finding->ranks.items[at - 1];
	finding->ranks.items[at] = rank;
}

void finding__summarize(struct finding *finding, const char *format, ...)
{
	va_list arguments;

	free(finding->summary);
	va_start(arguments, format);
	if (vasprintf(&finding->summary, format, arguments) < 0) {
		finding->summary = NULL;
		finding->incomplete = true;
	}
	va_end(arguments);
}

void finding__add_evidence(struct finding *finding, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	if (!text || vector__push(&finding->evidence, text)) {
		free(text);
		finding->incomplete = true;
	}
}

void finding__set_code(struct finding *finding, const char *function, const char *file,
		       uint32_t line)
{
	set_text(finding, &finding->where.function, function);
	set_text(finding, &finding->where.file, file);
	finding->where.line = line;
}

void finding__set_kernel(struct finding *finding, const char *kernel)
{
	set_text(finding, &finding->where.kernel, kernel);
}

void finding__clear(struct finding *finding)
{
	vector__each(node, &finding->nodes)
		free(*node);
	vector__each(sentence, &finding->evidence)
		free(*sentence);
	vector__free(&finding->ranks);
	vector__free(&finding->nodes);
	vector__free(&finding->evidence);
	free(finding->summary);
	free(finding->where.function);
	free(finding->where.file);
	free(finding->where.kernel);
	*finding = (struct finding){ 0 };
}

bool finding__is_like(const struct finding *a, const struct finding *b)
{
	return a->kind == b->kind && a->ranks.count == b->ranks.count &&
	       (!a->ranks.count ||
		!memcmp(a->ranks.items, b->ranks.items, a->ranks.count * sizeof(int32_t)));
}

static json_t *append(json_t *array, json_t *item)
{
	if (!json_array_append_new(array, item))
		return array;
	json_decref(array);
	return NULL;
}

static json_t *texts_json(char *const *texts, size_t count)
{
	json_t *array = json_array();

	for (size_t i = 0; i < count; i++)
		array = append(array, json_string(texts[i]));
	return array;
}

static json_t *place_json(const struct finding_place *place)
{
	if (!place->function && !place->kernel)
		return json_null();
	return json_pack("{s:s?, s:s?, s:o, s:s?}", "function", place->function, "file",
			 place->file, "line", place->line ? json_integer(place->line) : json_null(),
			 "kernel", place->kernel);
}

json_t *finding__json(const struct finding *finding)
{
	json_t *ranks = json_array(), *cost = json_null();

	vector__each(rank, &finding->ranks)
		ranks = append(ranks, json_integer(*rank));
	if (finding->cost_percent > 0)
		cost = json_pack("{s:f}", "percent",
				 round(fmin(finding->cost_percent, 100) * 10) / 10);
	return json_pack("{s:s, s:s, s:o, s:o, s:s, s:o, s:o, s:o, s:I, s:I}", "kind",
			 finding_kind__name(finding->kind), "cause",
			 finding_cause__name(finding->cause), "ranks", ranks, "nodes",
			 texts_json(finding->nodes.items, finding->nodes.count), "summary",
			 finding->summary ?: "", "evidence",
			 texts_json(finding->evidence.items, finding->evidence.count), "cost", cost,
			 "where", place_json(&finding->where), "start_ns",
			 (json_int_t)finding->start_ns, "end_ns", (json_int_t)finding->end_ns);
}

json_t *verdict__json(const struct verdict *verdict)
{
	return json_pack("{s:s, s:s}", "state", verdict_state__name(verdict->state), "reason",
			 verdict->reason);
}
