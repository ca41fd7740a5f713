/* Performs the steps on its command line, in order. `steps` lists them. */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/processes/spin.h"

#define WORK_MS 200

static char **next_word;
static pthread_t main_thread;

static void *perform(void *unused);

static const char *take_word(void)
{
	if (!*next_word)
		errx(2, "a step lacks its argument");
	return *next_word++;
}

static DISTINCT void work(void)
{
	spin(WORK_MS);
}

static DISTINCT void other_work(void)
{
	spin(WORK_MS);
}

static DISTINCT double heavy(double ms)
{
	return spin(ms);
}

static DISTINCT double light(double ms)
{
	return spin(ms);
}

/* The turns have random lengths, so that they cannot keep step with the sampler. */
static DISTINCT void split(void)
{
	double heavy_ms = 0, light_ms = 0;

	while (heavy_ms + light_ms < 1500) {
		double ms = 0.1 + 0.4 * drand48();

		heavy_ms += heavy(3 * ms);
		light_ms += light(ms);
	}
	printf("heavy %f light %f\n", heavy_ms, light_ms);
}

static void wait_for_line(void)
{
	char byte;

	printf("waiting %d\n", getpid());
	while (read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n')
		;
}

static void say(void)
{
	puts(take_word());
}

static void set_name(void)
{
	prctl(PR_SET_NAME, take_word());
}

static DISTINCT void use_plugin(void)
{
	void *plugin = dlopen(take_word(), RTLD_NOW);
	void (*run)(double) = plugin ? dlsym(plugin, "plugin_run") : NULL;

	if (!run)
		errx(1, "%s", dlerror());
	run(WORK_MS);
	dlclose(plugin);
}

/* The child goes on, and the parent waits for it. */
static void fork_child(void)
{
	if (fork()) {
		wait(NULL);
		exit(0);
	}
}

/* The child goes on once the parent has read a line and ended. */
static void become_orphan(void)
{
	pid_t parent = getpid();

	if (fork()) {
		wait_for_line();
		exit(0);
	}
	while (getppid() == parent)
		usleep(1000);
}

static void *outlive_main_thread(void *unused)
{
	pthread_join(main_thread, NULL);
	return perform(unused);
}

static void end_main_thread(void)
{
	pthread_t thread;

	main_thread = pthread_self();
	if (pthread_create(&thread, NULL, outlive_main_thread, NULL))
		errx(1, "cannot start a thread");
	pthread_exit(NULL);
}

static const struct {
	const char *name;
	void (*run)(void);
} steps[] = {
	{ "work", work },
	{ "other-work", other_work },
	{ "split", split },
	{ "wait", wait_for_line },
	{ "say", say },
	{ "name", set_name },
	{ "plugin", use_plugin },
	{ "fork", fork_child },
	{ "orphan", become_orphan },
	{ "end-main-thread", end_main_thread },
	{ NULL, NULL },
};

static DISTINCT void *perform(void *unused)
{
	while (*next_word) {
		const char *word = take_word();
		size_t i = 0;

		while (steps[i].name && strcmp(steps[i].name, word) != 0)
			i++;
		if (!steps[i].name)
			errx(2, "no such step: %s", word);
		steps[i].run();
	}
	return unused;
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	next_word = argv + (argc > 0);
	perform(NULL);
	return 0;
}
