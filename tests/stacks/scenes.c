/*
 * Plays one scene with a known call graph: scenes SCENE [ARGUMENT...]. Under a tracer it plays it
 * once, between two breakpoints. With SCENES_CPU_MS set it repeats it for that much CPU time.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define MAX_LIBRARIES 512

typedef void kernel_fn(long rounds);
kernel_fn bare_pushes, bare_aligned, bare_opaque, bare_tail_call, bare_wrong_cfi;
extern const char bare_pushes_end[];

static volatile long sink; /* a write to it after a call keeps that from being a tail call */
static long rounds = 8, cpu_ms;
static char **arguments;

KEEP static void spin(void)
{
	for (long i = 0; i < rounds; i++)
		sink++;
}

KEEP static void breakpoint(void)
{
	if (cpu_ms)
		spin();
	else
		__asm__ volatile("int3");
	sink++;
}

KEEP static void play(void (*scene)(void))
{
	clock_t end = clock() + cpu_ms * (CLOCKS_PER_SEC / 1000);

	if (!cpu_ms)
		breakpoint();
	do
		scene();
	while (cpu_ms && clock() < end);
	if (!cpu_ms)
		breakpoint();
	sink++;
}

/* Both a variable size and a large alignment: GCC describes that with CFA expressions. */
KEEP static void realigned(size_t bytes)
{
	_Alignas(64) volatile char block[64];
	volatile char *more = alloca(bytes);

	block[0] = more[0] = 1;
	spin();
	sink += block[0] + more[0];
}

KEEP static void on_signal(int number)
{
	spin();
	sink += number;
}

KEEP static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

KEEP static void ordinary(void)
{
	int numbers[] = { 3, 1, 2 };

	realigned(100);
	qsort(numbers, 3, sizeof(int), compare);
	sink += time(NULL);
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	sink++;
}

KEEP static void clocks(void)
{
	struct timespec now;

	for (long i = 0; i < rounds; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

KEEP static void recurse(long depth) /* NOLINT(misc-no-recursion) */
{
	if (depth > 1)
		recurse(depth - 1);
	else
		breakpoint();
	sink++;
}

KEEP static void deep(void)
{
	recurse(strtol(arguments[0], NULL, 10));
	sink++;
}

/* The decoys leave return addresses, of direct and of indirect calls, where a kernel will run. */
KEEP static void decoy_inner(void (*callback)(long))
{
	callback(0);
	sink++;
}

KEEP static void decoy_leaf(long value)
{
	sink += value;
}

KEEP static void decoy_outer(void)
{
	volatile char room[200];

	room[0] = 1;
	decoy_inner(decoy_leaf);
	sink += room[0];
}

/* The variable size makes this frame depend on the frame pointer, which the kernels overwrite. */
KEEP static void calls_directly(size_t bytes)
{
	volatile char *room = alloca(bytes);

	room[0] = 1;
	decoy_outer();
	bare_pushes(rounds);
	decoy_outer();
	bare_aligned(rounds);
	decoy_outer();
	bare_opaque(rounds);
	decoy_outer();
	bare_tail_call(rounds);
	bare_wrong_cfi(rounds);
	sink += room[0];
}

/* From one call site, so that no call instruction tells the decoy's frames from the kernel's. */
KEEP static void calls_indirectly(kernel_fn *const *kernels)
{
	for (; *kernels; kernels++)
		(*kernels)(rounds);
	sink++;
}

KEEP static void decoy_kernel(long value)
{
	decoy_inner(decoy_leaf);
	sink += value;
}

KEEP static void bare(void)
{
	calls_directly(32);
	calls_indirectly(
		(kernel_fn *[]){ decoy_kernel, bare_pushes, decoy_kernel, bare_aligned, NULL });
	sink++;
}

static kernel_fn *generated_kernel;

KEEP static void generated(void)
{
	calls_indirectly((kernel_fn *[]){ decoy_kernel, generated_kernel, NULL });
	sink++;
}

/* With an argument, it names the code in a perf map. */
static void generate(void)
{
	size_t bytes = bare_pushes_end - (const char *)bare_pushes;
	void *page = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[32];
	FILE *map;

	if (page == MAP_FAILED)
		exit(1);
	memcpy(page, bare_pushes, bytes);
	mprotect(page, bytes, PROT_READ | PROT_EXEC);
	generated_kernel = page;
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = arguments[0] ? fopen(path, "w") : NULL;
	if (map) {
		fprintf(map, "%lx %zx %s\n", (unsigned long)page, bytes, arguments[0]);
		fclose(map);
	}
}

static void (*entries[MAX_LIBRARIES + 1])(void (*)(void));
static size_t next_entry;

/* Goes through every library, one inside the other. */
KEEP static void libraries(void)
{
	if (entries[next_entry]) {
		entries[next_entry++](libraries);
		next_entry--;
	} else {
		breakpoint();
	}
	sink++;
}

/* If the variable is set, says the word and waits for a line of input. */
static void pause_if(const char *variable, const char *word)
{
	if (!getenv(variable))
		return;
	puts(word);
	fflush(stdout);
	getchar();
}

static void load_libraries(void)
{
#ifndef STATIC
	for (size_t i = 0; i < MAX_LIBRARIES && arguments[i]; i++) {
		void *library = dlopen(arguments[i], RTLD_NOW);

		if (!library) {
			fprintf(stderr, "%s\n", dlerror());
			exit(1);
		}
		entries[i] = dlsym(library, "library_entry");
	}
#endif
	pause_if("SCENES_PAUSE", "loaded");
}

KEEP static void *in_thread(void *unused)
{
	play(spin);
	return unused;
}

static void thread(void)
{
	pthread_t id;

	if (pthread_create(&id, NULL, in_thread, NULL) || pthread_join(id, NULL))
		exit(1);
}

KEEP static void in_child(void)
{
	play(spin);
	_exit(0);
}

/* A child forked by a thread lives on that thread's stack. */
KEEP static void *forking_thread(void *unused)
{
	if (!fork())
		in_child();
	wait(NULL);
	return unused;
}

static void forks(void)
{
	pthread_t id;

	forking_thread(NULL);
	if (pthread_create(&id, NULL, forking_thread, NULL) || pthread_join(id, NULL))
		exit(1);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*prepare)(void), (*scene)(void);
	} scenes[] = {
		{ "ordinary", NULL, ordinary },
		{ "clocks", NULL, clocks },
		{ "deep", NULL, deep },
		{ "bare", NULL, bare },
		{ "generated", generate, generated },
		{ "libraries", load_libraries, libraries },
		{ "thread", thread, NULL },
		{ "forks", forks, NULL },
	};
	const char *duration = getenv("SCENES_CPU_MS");

	if (duration) {
		cpu_ms = strtol(duration, NULL, 10);
		rounds = 200000;
	}
	arguments = argv + 2;
	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(scenes[0]); i++) {
		if (strcmp(argv[1], scenes[i].name) != 0)
			continue;
		if (scenes[i].prepare)
			scenes[i].prepare();
		if (scenes[i].scene)
			play(scenes[i].scene);
		pause_if("SCENES_LINGER", "played");
		return 0;
	}
	return 2;
}
