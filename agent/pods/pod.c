#include "agent/pods/pod.h"

#include <stdio.h>
#include <string.h>

#include "agent/pods/owner.h"

static const char *text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

const char *pod__uid(const json_t *object)
{
	const json_t *metadata = json_object_get(object, "metadata");
	const char *hash = owner__tag(metadata, "annotations", "kubernetes.io/config.mirror");

	/* A static pod runs under its file's hash. Every real uid has dashes, so none is claimed.
	 */
	return hash && *hash && !strchr(hash, '-') ? hash : text(metadata, "uid");
}

static bool opts_out(const json_t *metadata)
{
	const char *value = owner__tag(metadata, "annotations", POD_OPT_OUT_ANNOTATION) ?: "";

	return !strcasecmp(value, "false") || !strcasecmp(value, "no") ||
	       !strcasecmp(value, "off") || !strcmp(value, "0");
}

static json_t *join_labels(json_t *labels)
{
	char *joined = NULL;
	const char *key;
	json_t *value;
	size_t bytes;
	FILE *out = open_memstream(&joined, &bytes);

	if (!out)
		return NULL;
	fputc('\n', out);
	json_object_foreach(labels, key, value)
		fprintf(out, "%s=%s\n", key, json_string_value(value) ?: "");
	value = fclose(out) ? NULL : json_string(joined);
	free(joined);
	return value;
}

/* From each container's id, which the API gives as "RUNTIME://ID", to its name. */
static json_t *name_containers(const json_t *status)
{
	static const char *const lists[] = { "containerStatuses", "initContainerStatuses",
					     "ephemeralContainerStatuses", NULL };
	json_t *names = json_object();

	for (const char *const *list = lists; *list; list++) {
		json_t *container;
		size_t i;

		json_array_foreach(json_object_get(status, *list), i, container) {
			const char *slash = strrchr(text(container, "containerID") ?: "", '/');

			if (slash)
				json_object_set(names, slash + 1,
						json_object_get(container, "name"));
		}
	}
	return names;
}

/* The first that has GPUs, or else the one that kubectl would pick. */
static const char *main_container(const json_t *object)
{
	const json_t *all = json_object_get(json_object_get(object, "spec"), "containers");
	json_t *container;
	size_t i;

	json_array_foreach(all, i, container) {
		const json_t *resources = json_object_get(container, "resources");

		if (json_object_get(json_object_get(resources, "limits"), "nvidia.com/gpu"))
			return text(container, "name");
	}
	return owner__tag(json_object_get(object, "metadata"), "annotations",
			  "kubectl.kubernetes.io/default-container")
		       ?: text(json_array_get(all, 0), "name");
}

json_t *pod__summarise(const json_t *object)
{
	const json_t *metadata = json_object_get(object, "metadata");
	struct owner owner = owner__find(metadata);

	return json_pack("{ss ss ss si si so so ss sb}", "name", text(metadata, "name") ?: "",
			 "namespace", text(metadata, "namespace") ?: "", "job", owner.job, "rank",
			 owner.rank, "world_size", (int)owner.world_size, "labels",
			 join_labels(json_object_get(metadata, "labels")), "containers",
			 name_containers(json_object_get(object, "status")), "main",
			 main_container(object) ?: "", "opted_out", opts_out(metadata));
}

struct pod pod__read(const json_t *summary, const char *container_id)
{
	const json_t *rank = json_object_get(summary, "rank");
	const char *container = text(json_object_get(summary, "containers"), container_id);

	return (struct pod){
		.name = text(summary, "name"),
		.space = text(summary, "namespace"),
		.job = text(summary, "job"),
		.labels = text(summary, "labels"),
		.container = container,
		.rank = json_is_integer(rank) ? (int32_t)json_integer_value(rank) : -1,
		.world_size = (uint32_t)json_integer_value(json_object_get(summary, "world_size")),
		.is_main = container && !strcmp(container, text(summary, "main") ?: ""),
		.opted_out = json_is_true(json_object_get(summary, "opted_out")),
	};
}
