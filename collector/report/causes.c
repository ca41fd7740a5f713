#include "collector/report/causes.h"

#include <stdio.h>
#include <string.h>

#include "collector/diagnosis/activity.h"
#include "common/utf8.h"

static const struct {
	const char *name, *text;
	enum finding_cause finding;
} descriptions[] = {
	[IDLE_DATA_LOADER] = { "data_loader", "the host is in the data loader", CAUSE_DATA_LOADER },
	[IDLE_GC] = { "gc", "Python collects garbage", CAUSE_GC },
	[IDLE_CHECKPOINT] = { "checkpoint", "the host saves or loads a checkpoint", CAUSE_UNKNOWN },
	[IDLE_SETUP] = { "setup", "the host imports, compiles or connects", CAUSE_UNKNOWN },
	[IDLE_PEERS] = { "peer_wait", "the host waits for other ranks", CAUSE_UNKNOWN },
	[IDLE_NO_CPU] = { "no_cpu", "the host's thread waits for a CPU", CAUSE_CPU_CONTENTION },
	[IDLE_SYNC] = { "sync", "the host is in a call that synchronises, copies or allocates",
			CAUSE_UNKNOWN },
	[IDLE_BLOCKED] = { "host_blocked", "the host sleeps or waits", CAUSE_PYTHON_FUNCTION },
	[IDLE_HOST] = { "host_work", "the host has not launched the next work yet",
			CAUSE_PYTHON_FUNCTION },
	[IDLE_QUEUED] = { "queued", "the next work is launched, and has yet to start",
			  CAUSE_UNKNOWN },
	[IDLE_UNKNOWN] = { "unknown", "nothing shows what the host did", CAUSE_UNKNOWN },
	[IDLE_UNTRACED] = { "untraced", "the device was not traced", CAUSE_UNKNOWN },
};

const char *idle_cause__name(enum idle_cause cause)
{
	return descriptions[cause].name;
}

const char *idle_cause__text(enum idle_cause cause)
{
	return descriptions[cause].text;
}

enum finding_cause idle_cause__for_finding(enum idle_cause cause)
{
	return descriptions[cause].finding;
}

const char *host_state__name(enum host_state state)
{
	static const char *const names[] = { NULL, "running", "blocked", "runnable" };

	return names[state];
}

void causes__clear(struct causes *causes)
{
	vector__free(&causes->facts);
}

static bool starts(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool is_framework(const char *file)
{
	return starts(file, "torch/") || strstr(file, "/torch/") || starts(file, "triton/") ||
	       strstr(file, "/triton/") || starts(file, "<frozen") ||
	       !strcmp(file, "contextlib.py") ||
	       (strstr(file, "/lib/python3") && !strstr(file, "-packages/"));
}

/* The diagnosis knows the frames of sampled stacks. The names of ranges are added here. */
static uint32_t traits_of(const struct call_site *site)
{
	const char *name = site->name;
	char *strings[] = { "", (char *)name, (char *)site->file,
			    (char *)(starts(name, "unk_") ? name + strlen("unk_") : "") };
	Wire__Batch batch = { .strings = strings, .n_strings = ARRAY_SIZE(strings) };
	Wire__Frame frame = { .name = 1, .file = 2, .library = 3 };
	uint32_t traits = 0;

	frame.kind = site->python     ? WIRE__FRAME_KIND__FRAME_PYTHON
		     : name[0] == '[' ? WIRE__FRAME_KIND__FRAME_MARK
				      : WIRE__FRAME_KIND__FRAME_NATIVE;
	if (starts(name, "enumerate(DataLoader)") || starts(name, "enumerate(DataPipe)"))
		traits |= TRAIT_LOADER;
	if (!strcmp(name, "Python GC") || !strcmp(name, "<built-in function collect>"))
		traits |= TRAIT_GC;
	if (starts(name, "gloo:"))
		traits |= TRAIT_COMMUNICATION | TRAIT_POLLING;
	return traits | traits__of_frame(&batch, &frame);
}

static bool is_blocking_call(const char *name)
{
	if (!starts(name, "cu") && !starts(name, "hip"))
		return false;
	return strstr(name, "Synchronize") || strstr(name, "Memcpy") || strstr(name, "Malloc") ||
	       strstr(name, "Alloc") || strstr(name, "Free");
}

static bool is_operator(const struct call_site *site)
{
	const char *scope = strstr(site->name, "::");

	if (site->python || strpbrk(site->name, "(<"))
		return false;
	if (starts(site->name, "nccl:") || starts(site->name, "triton_"))
		return true;
	/* The functions of C++ lie deeper than one namespace, or in these. */
	return scope && !strstr(scope + 2, "::") && !starts(site->name, "at::") &&
	       !starts(site->name, "c10::") && !starts(site->name, "std::");
}

/* NOLINTNEXTLINE(misc-no-recursion): CALL_MAX_DEPTH bounds it */
struct call_facts causes__examine(struct causes *causes, const struct call *call)
{
	const struct call_site *site;
	struct call_facts facts;
	uint32_t number;

	if (!call)
		return (struct call_facts){ 0 };
	number = table__number(call);
	if (number < causes->facts.count && causes->facts.items[number].known)
		return causes->facts.items[number];
	site = call->site;
	facts = causes__examine(causes, call->parent);
	facts.known = true;
	facts.traits |= traits_of(site);
	facts.in_sync |= !site->python && is_blocking_call(site->name);
	if (!facts.loader && (facts.traits & TRAIT_LOADER))
		facts.loader = call;
	if (site->python &&
	    (!facts.line || is_framework(facts.line->file) || !is_framework(site->file)))
		facts.line = site;
	if (is_operator(site))
		facts.operator= site;
	while (causes->facts.count <= number && !causes->failed)
		causes->failed = vector__push(&causes->facts, (struct call_facts){ 0 }) != 0;
	if (!causes->failed)
		causes->facts.items[number] = facts;
	return facts;
}

enum idle_cause call_facts__cause(const struct call_facts *facts, enum host_state state)
{
	if (state == HOST_RUNNABLE)
		return IDLE_NO_CPU;
	switch (traits__activity(facts->traits & ~TRAIT_DRIVER, state == HOST_BLOCKED)) {
	case ACTIVITY_SETUP:
		return IDLE_SETUP;
	case ACTIVITY_CHECKPOINT:
		return IDLE_CHECKPOINT;
	case ACTIVITY_GC:
		return IDLE_GC;
	case ACTIVITY_PEER_WAIT:
		return IDLE_PEERS;
	case ACTIVITY_DATA_LOADER:
		return IDLE_DATA_LOADER;
	default:
		break;
	}
	if (facts->in_sync || (state == HOST_BLOCKED && (facts->traits & TRAIT_DRIVER)))
		return IDLE_SYNC;
	return state == HOST_BLOCKED ? IDLE_BLOCKED : IDLE_HOST;
}

const char *call_site__label(const struct call_site *site, char *out, size_t room)
{
	if (site->python)
		snprintf(out, room, "%s (%s:%u)", site->name, basename(site->file), site->line);
	else
		snprintf(out, room, "%s", site->name);
	utf8__make_valid(out, strlen(out));
	return out;
}
