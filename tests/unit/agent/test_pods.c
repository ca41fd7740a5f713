#include <stdio.h>
#include <stdlib.h>

#include "agent/pods/container.h"
#include "agent/pods/owner.h"
#include "agent/pods/pod.h"
#include "common/request.h"
#include "tests/unit/unit.h"

#define UID "0a1b2c3d-1111-2222-3333-444455556666"
#define SYSTEMD_UID "0a1b2c3d_1111_2222_3333_444455556666"
#define OTHER_UID "ffffffff-1111-2222-3333-444455556666"
#define HASH "0123456789abcdef0123456789abcdef"
#define ID HASH HASH

/* JSON with ' for ". */
static json_t *parse(const char *text)
{
	char *copy = strdup(text);
	json_t *json;

	for (char *quote; (quote = strchr(copy, '\''));)
		*quote = '"';
	json = json_loads(copy, 0, NULL);
	free(copy);
	assert_non_null(json);
	return json;
}

static void test_each_layout_of_cgroups_gives_the_pod_and_the_container(void **state UNUSED)
{
	static const struct {
		const char *text, *uid, *id;
	} cases[] = {
		{ "0::/kubepods/burstable/pod" UID "/" ID "\n", UID, ID },
		{ "4:memory:/kubepods/pod" UID "/" ID "\n0::/\n", UID, ID },
		{ "0::/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" SYSTEMD_UID
		  ".slice/cri-containerd-" ID ".scope\n",
		  UID, ID },
		{ "0::/../../kubepods-pod" SYSTEMD_UID ".slice/crio-" ID ".scope/container\n", UID,
		  ID },
		{ "0::/kubepods-pod" SYSTEMD_UID ".slice/crio-conmon-" ID ".scope\n", UID, "" },
		{ "0::/kubepods/pod" HASH "/" ID "\n", HASH, ID },
		{ "0::/kubepods/pod" UID "/" ID "/pod" OTHER_UID "/x\n", UID, ID },
		{ "0::/kubepods/pod" UID, UID, "" },
		{ "0::/system.slice/podman.service/" ID "\n", "", "" },
		{ "", "", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *text = strdup(cases[i].text);
		struct container found = container__find(text);

		free(text);
		assert_string_equal(found.pod_uid, cases[i].uid);
		assert_string_equal(found.id, cases[i].id);
	}
}

static struct owner owned(const char *pod, const char *kind, const char *name, const char *uid,
			  const char *labels)
{
	char text[1024];
	struct owner owner;
	json_t *metadata;

	snprintf(text, sizeof(text),
		 "{'namespace':'ml','name':'%s','uid':'%s','labels':{%s},'ownerReferences':"
		 "[{'kind':'%s','name':'%s','uid':'%s','controller':%s}]}",
		 pod, pod, labels, kind, name, uid, *kind ? "true" : "false");
	metadata = parse(text);
	owner = owner__find(metadata);
	json_decref(metadata);
	return owner;
}

#define INDEX(n) "'batch.kubernetes.io/job-completion-index':'" #n "'"
#define REPLICA(role, n)                                                                           \
	"'training.kubeflow.org/replica-type':'" role                                              \
	"','training.kubeflow.org/replica-index':'" #n "'"
#define JOBSET(uid, job, jobs)                                                                     \
	"'jobset.sigs.k8s.io/jobset-name':'set','jobset.sigs.k8s.io/jobset-uid':'" uid             \
	"','jobset.sigs.k8s.io/job-global-index':'" #job                                           \
	"','jobset.sigs.k8s.io/global-replicas':'" #jobs "',"
#define GROUP(group, n)                                                                            \
	"'leaderworkerset.sigs.k8s.io/name':'llm','leaderworkerset.sigs.k8s.io/"                   \
	"size':'4','leaderworkerset.sigs.k8s.io/"                                                  \
	"template-revision-hash':'r1','leaderworkerset.sigs.k8s.io/group-index':'" #group          \
	"','leaderworkerset.sigs.k8s.io/worker-index':'" #n "'"

static void test_each_controller_gives_a_job_and_a_rank(void **state UNUSED)
{
	static const struct {
		const char *pod, *kind, *name, *labels, *job;
		int rank;
	} cases[] = {
		{ "gpt-3-x", "Job", "gpt", INDEX(3), "ml/gpt-", 3 },
		{ "gpt-x", "Job", "gpt", "", "ml/gpt-", -1 },
		{ "gpt-x", "Job", "gpt", INDEX(99999999999), "ml/gpt-", -1 },
		{ "set-w-0-2", "Job", "set-w-0", JOBSET("u", 0, 1) INDEX(2), "ml/set-", 2 },
		{ "set-w-3-0", "Job", "set-w-3", JOBSET("u", 3, 4) INDEX(0), "ml/set-", 3 },
		{ "set-w-1-1", "Job", "set-w-1", JOBSET("u", 1, 2) INDEX(1), "ml/set-", 3 },
		{ "t-master-0", "PyTorchJob", "t", REPLICA("master", 0), "ml/t-", 0 },
		{ "t-worker-0", "PyTorchJob", "t", REPLICA("worker", 0), "ml/t-", 1 },
		{ "m-worker-2", "MPIJob", "m", REPLICA("worker", 2), "ml/m-", 2 },
		{ "ray-head-x", "RayCluster", "ray", "'ray.io/cluster':'ray'", "ml/ray-", -1 },
		{ "llm-1-2", "StatefulSet", "llm-1", GROUP(1, 2), "ml/llm-1-", 2 },
		{ "db-12", "StatefulSet", "db", "", "ml/db-", 12 },
		{ "web-5d4f-x", "ReplicaSet", "web-5d4f", "'pod-template-hash':'5d4f'", "ml/web-",
		  -1 },
		{ "alone", "", "other", "", "ml/alone-", -1 },
		{ "etcd-n1", "Node", "n1", "", "ml/etcd-n1-", -1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct owner owner =
			owned(cases[i].pod, cases[i].kind, cases[i].name, UID, cases[i].labels);

		assert_int_equal(strlen(owner.job), strlen(cases[i].job) + 6);
		assert_memory_equal(owner.job, cases[i].job, strlen(cases[i].job));
		assert_int_equal(owner.rank, cases[i].rank);
	}
	assert_int_equal(owned("llm-1", "StatefulSet", "llm", UID, GROUP(1, 0)).world_size, 4);
}

static void test_runs_stay_apart_and_restarted_ranks_stay_in_theirs(void **state UNUSED)
{
	struct owner first = owned("gpt-0-a", "Job", "gpt", UID, INDEX(0));

	assert_string_equal(first.job, owned("gpt-0-b", "Job", "gpt", UID, INDEX(0)).job);
	assert_string_not_equal(first.job, owned("gpt-0-a", "Job", "gpt", OTHER_UID, INDEX(0)).job);

	first = owned("a", "Job", "set-w-0", UID, JOBSET("u", 0, 1) INDEX(0));
	assert_string_equal(
		first.job, owned("b", "Job", "set-w-0", OTHER_UID, JOBSET("u", 0, 1) INDEX(0)).job);
	assert_string_not_equal(first.job,
				owned("a", "Job", "set-w-0", UID, JOBSET("v", 0, 1) INDEX(0)).job);

	first = owned("llm-1", "StatefulSet", "llm", UID, GROUP(1, 0));
	assert_string_equal(first.job,
			    owned("llm-1-2", "StatefulSet", "llm-1", OTHER_UID, GROUP(1, 2)).job);
}

static void test_a_summary_names_containers_and_keeps_no_secret(void **state UNUSED)
{
	json_t *object = parse(
		"{'metadata':{'name':'p','namespace':'ml','uid':'" UID "','labels':{'team':'a'},"
		" 'annotations':{'lockstep.io/profile':'False','kubernetes.io/"
		"config.mirror':'" OTHER_UID "'}},"
		" 'spec':{'containers':[{'name':'proxy','env':[{'name':'KEY','value':'hunter2'}]},"
		"  {'name':'train','resources':{'limits':{'nvidia.com/gpu':'8'}}}]},"
		" 'status':{'containerStatuses':[{'name':'proxy','containerID':'containerd://1'},"
		"  {'name':'train','containerID':'containerd://2'}]}}");
	json_t *summary = pod__summarise(object);
	char *text = json_dumps(summary, 0);
	struct pod pod = pod__read(summary, "2");

	assert_string_equal(pod__uid(object), UID);
	assert_string_equal(pod.container, "train");
	assert_string_equal(pod.labels, "\nteam=a\n");
	assert_true(pod.is_main && pod.opted_out);
	assert_false(pod__read(summary, "1").is_main);
	assert_null(pod__read(summary, "3").container);
	assert_null(strstr(text, "hunter2"));
	assert_int_equal(pod__read(NULL, "").rank, -1);
	free(text);
	json_decref(summary);
	json_decref(object);
}

static void test_a_request_needs_each_of_its_labels_whole(void **state UNUSED)
{
	json_t *json = parse("{'version':1,'id':'a','labels':{'team':'a','app':'gpt'}}");
	struct request_error error;
	struct request *request = request__from_json(json, 1, &error);

	assert_non_null(request);
	assert_true(request__names_labels(request, "\napp=gpt\nx=\nteam=a\n"));
	assert_false(request__names_labels(request, "\napp=gpt\nteam=ab\n"));
	assert_false(request__names_labels(request, "\napp=gpt\nmy-team=a\n"));
	assert_false(request__names_labels(request, NULL));
	request__free(request);

	json_object_set_new(json, "labels", json_object());
	assert_null(request__from_json(json, 1, &error));
	assert_contains(error.text, "\"labels\" must be");
	json_decref(json);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_layout_of_cgroups_gives_the_pod_and_the_container),
		cmocka_unit_test(test_each_controller_gives_a_job_and_a_rank),
		cmocka_unit_test(test_runs_stay_apart_and_restarted_ranks_stay_in_theirs),
		cmocka_unit_test(test_a_summary_names_containers_and_keeps_no_secret),
		cmocka_unit_test(test_a_request_needs_each_of_its_labels_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
