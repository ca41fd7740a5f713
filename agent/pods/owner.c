#include "agent/pods/owner.h"

#include <stdio.h>
#include <string.h>

#include "common/hash.h"
#include "common/macros.h"
#include "common/units.h"

#define JOBSET "jobset.sigs.k8s.io/"
#define LWS "leaderworkerset.sigs.k8s.io/"
#define KUBEFLOW "training.kubeflow.org/"
#define MAX_NAME_LENGTH 160

/* The pod, and the object that controls it, which is the pod itself if there is none. */
struct lineage {
	const json_t *metadata;
	const char *kind, *name, *uid;
};

const char *owner__tag(const json_t *metadata, const char *group, const char *key)
{
	return json_string_value(json_object_get(json_object_get(metadata, group), key));
}

static const char *text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

/* Controllers have moved some keys between labels and annotations over their releases. */
static const char *tag(const struct lineage *l, const char *key)
{
	return owner__tag(l->metadata, "labels", key)
		       ?: owner__tag(l->metadata, "annotations", key);
}

/* -1 unless it is a whole number that fits. */
static int32_t as_index(const char *digits)
{
	int64_t value;

	if (!digits || units__parse_integer(digits, &value) || value < 0 || value >= INT32_MAX)
		return -1;
	return (int32_t)value;
}

static struct lineage find_lineage(const json_t *metadata)
{
	const json_t *owners = json_object_get(metadata, "ownerReferences"), *owner = metadata;

	for (size_t i = 0; i < json_array_size(owners); i++)
		if (json_is_true(json_object_get(json_array_get(owners, i), "controller")))
			owner = json_array_get(owners, i);
	if (!strcmp(text(owner, "kind"), "Node")) /* of a static pod */
		owner = metadata;
	return (struct lineage){ metadata, text(owner, "kind"), text(owner, "name"),
				 text(owner, "uid") };
}

/* `run` is what tells two runs under one name apart. */
static void name_job(const struct lineage *l, const char *name, size_t length, const char *run,
		     struct owner *out)
{
	int used =
		snprintf(out->job, sizeof(out->job), "%.63s/%.*s", text(l->metadata, "namespace"),
			 (int)MIN(length, MAX_NAME_LENGTH), name);

	if (run && *run)
		snprintf(out->job + used, sizeof(out->job) - (size_t)used, "-%06x",
			 (unsigned int)(XXH3_64bits(run, strlen(run)) & 0xffffff));
}

static int32_t completion_index(const struct lineage *l)
{
	return as_index(tag(l, "batch.kubernetes.io/job-completion-index"));
}

/*
 * A restart makes the Jobs anew, so the run is the JobSet's own uid. A pod does not know how many
 * pods its Job has, so ranks count across the Jobs first, which keeps them apart.
 */
static void find_in_jobset(const struct lineage *l, const char *name, struct owner *out)
{
	int32_t jobs = as_index(tag(l, JOBSET "global-replicas"));
	int32_t job = as_index(tag(l, JOBSET "job-global-index"));
	int64_t rank;

	if (jobs < 0 || job < 0) {
		jobs = as_index(tag(l, JOBSET "replicatedjob-replicas"));
		job = as_index(tag(l, JOBSET "job-index"));
	}
	name_job(l, name, strlen(name), tag(l, JOBSET "jobset-uid"), out);
	rank = (int64_t)MAX(completion_index(l), 0) * MAX(jobs, 1) + MAX(job, 0);
	out->rank = rank < INT32_MAX ? (int32_t)rank : -1;
}

/* Each group is a job. Its leader and its workers have different owners and share no uid. */
static void find_in_group(const struct lineage *l, const char *name, struct owner *out)
{
	char group[MAX_NAME_LENGTH];

	snprintf(group, sizeof(group), "%.100s-%.16s", name, tag(l, LWS "group-index") ?: "0");
	name_job(l, group, strlen(group), tag(l, LWS "template-revision-hash"), out);
	out->rank = as_index(tag(l, LWS "worker-index"));
	out->world_size = (uint32_t)MAX(as_index(tag(l, LWS "size")), 0);
}

/* A Deployment names each ReplicaSet after itself and the template's hash. */
static size_t name_length(const struct lineage *l)
{
	const char *hash = tag(l, "pod-template-hash"), *dash = strrchr(l->name, '-');

	if (!strcmp(l->kind, "ReplicaSet") && hash && dash && !strcmp(dash + 1, hash))
		return (size_t)(dash - l->name);
	return strlen(l->name);
}

static int32_t rank_under_owner(const struct lineage *l)
{
	const char *role = tag(l, KUBEFLOW "replica-type") ?: "";
	const char *ordinal = strrchr(text(l->metadata, "name"), '-');
	int32_t replica = as_index(tag(l, KUBEFLOW "replica-index"));

	if (!strcmp(l->kind, "Job"))
		return completion_index(l);
	if (!strcmp(l->kind, "StatefulSet"))
		return as_index(ordinal ? ordinal + 1 : NULL);
	if (!strcmp(l->kind, "PyTorchJob") && replica >= 0)
		return replica + (strcasecmp(role, "master") != 0);
	return strcmp(l->kind, "MPIJob") ? -1 : replica;
}

struct owner owner__find(const json_t *metadata)
{
	struct lineage l = find_lineage(metadata);
	const char *jobset = tag(&l, JOBSET "jobset-name"), *group = tag(&l, LWS "name");
	struct owner owner = { .rank = -1 };

	if (jobset) {
		find_in_jobset(&l, jobset, &owner);
	} else if (group) {
		find_in_group(&l, group, &owner);
	} else {
		name_job(&l, l.name, name_length(&l), l.uid, &owner);
		owner.rank = rank_under_owner(&l);
	}
	return owner;
}
