/* What a tenant says of itself: arguments, variables, cgroup paths, pods and a JIT's names. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/pods/container.h"
#include "agent/pods/pod.h"
#include "agent/processes/identity.h"
#include "agent/stacks/stacks.h"
#include "tests/fuzz/fuzz.h"

#define GENERATED 0x10000

static void read_variables(struct input input)
{
	size_t split = input__byte(&input);
	const char *text = (const char *)input.data;
	struct string_block variables;
	struct identity identity;

	split = MIN(split, input.bytes);
	variables = (struct string_block){ text + split, input.bytes - split };
	identity = identity__find((struct string_block){ text, split }, variables, NULL);
	identity__update_rank(&identity, variables);
	require(identity.rank >= -1 && strlen(identity.job) < sizeof(identity.job));
}

static void read_cgroups(struct input input)
{
	char *text = input__text(input);

	require(strlen(container__find(text).pod_uid) <= POD_UID_LENGTH);
	free(text);
}

static void read_pod(struct input input)
{
	json_t *object = json_loadb((const char *)input.data, input.bytes, JSON_ALLOW_NUL, NULL);
	json_t *summary = pod__summarise(object);

	pod__uid(object);
	require(pod__read(summary, "1").rank >= -1);
	pod__read(object, "1"); /* as if pods.json were damaged */
	json_decref(summary);
	json_decref(object);
}

static void read_perf_map(struct input input)
{
	struct pool *pool = pool__new();
	struct stacks *stacks = stacks__new(pool, NULL);
	struct address_space *space = address_space__new(stacks, getpid());
	struct unwind_input snapshot = { .registers[DWARF_PC] = GENERATED + 8, .stack = "" };
	struct native_frame frame;
	char path[64];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	fuzz__write(path, input);
	address_space__add(space, &(struct mapping){ GENERATED, 2 * GENERATED, .path = "" });
	unwind__stack(space, &snapshot, &frame, 1);
	unlink(path);
	address_space__free(space);
	stacks__free(stacks);
	pool__free(pool);
}

static void (*const readers[])(struct input input) = { read_variables, read_cgroups, read_pod,
						       read_perf_map };

void target__start(void)
{
	static const char variables[] =
		"\0\023python\0-m\0torchrun\0RANK=1\0JOB_COMPLETION_INDEX=2\0HOSTNAME=a-2";

	fuzz__seed(variables, sizeof(variables));
	fuzz__seed_text(
		1,
		"0::/kubepods-pod0a1b2c3d_1111_2222_3333_444455556666.slice/crio-0123456789abcdef"
		"0123456789abcdef0123456789abcdef0123456789abcdef.scope\n");
	fuzz__seed_text(
		2,
		"{\"metadata\":{\"name\":\"a-1\",\"uid\":\"u\",\"labels\":{\"pod-template-hash\":"
		"\"1\","
		"\"jobset.sigs.k8s.io/jobset-name\":\"s\",\"batch.kubernetes.io/"
		"job-completion-index\":\"1\"},"
		"\"ownerReferences\":[{\"kind\":\"Job\",\"name\":\"a-1\",\"controller\":true}]},"
		"\"status\":{\"containerStatuses\":[{\"name\":\"a\",\"containerID\":\"c://1\"}]}}");
	fuzz__seed_text(3, "10000 10 py::f:a.py\n0x10004 0x20 later\n");
}

void target__run(struct input input)
{
	uint8_t choice = input__byte(&input);

	readers[choice % ARRAY_SIZE(readers)](input);
}
