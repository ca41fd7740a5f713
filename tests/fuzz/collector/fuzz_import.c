/* A PyTorch profiler file, through the import and into every output. */
#include <stdio.h>
#include <unistd.h>

#include "collector/import/import.h"
#include "tests/fuzz/collector/readers.h"
#include "tests/fuzz/fuzz.h"

#define EVENT(cat, name, ts, args)                                                                 \
	"{\"ph\":\"X\",\"cat\":\"" cat "\",\"name\":\"" name "\",\"pid\":1,\"tid\":1,\"ts\":" ts   \
	",\"dur\":2.5,\"args\":{" args "}},"
#define EVENTS                                                                                     \
	"[" EVENT("user_annotation", "ProfilerStep#1", "1",                                        \
		  "") EVENT("python_function", "a.py(3): f", "1.1",                                \
			    "\"Python id\":1") EVENT("cpu_op", "aten::mm", "1.2",                  \
						     "\"Call stack\":\"a.py(3): f;\"")             \
		EVENT("cuda_runtime", "cudaLaunchKernel", "1.3",                                   \
		      "\"correlation\":4") EVENT("kernel", "ncclKernel_AllReduce", "9e0",          \
						 "\"correlation\":4,\"device\":0,\"stream\":7,"    \
						 "\"grid\":[1,1,1],\"Seq\":1,\"In msg nelems\":2") \
			EVENT("gpu_memcpy", "Memcpy HtoD \\u00e9", "50",                           \
			      "\"stream\":\"0x0\",\"bytes\":8") "{\"ph\":\"M\",\"name\":\"thread_" \
								"name\",\"pid\":1,\"tid\":\"1\","  \
								"\"args\":{\"name\":\"t\"}},"      \
								"{\"ph\":\"B\",\"name\":\"b\","    \
								"\"pid\":\"p\",\"tid\":2,\"ts\":"  \
								"\"3\"},{\"ph\":\"E\",\"pid\":"    \
								"\"p\",\"tid\":2,\"ts\":4}]"

void target__start(void)
{
	for (uint8_t choice = 0; choice < 3; choice++) {
		fuzz__seed_text(choice, EVENTS);
		fuzz__seed_text(
			choice,
			"{\"distributedInfo\":{\"rank\":1,\"world_size\":2},"
			"\"baseTimeNanoseconds\":1700000000000000000,"
			"\"deviceProperties\":[{\"id\":0,\"name\":\"g\"}],\"traceEvents\":" EVENTS
			"}");
	}
}

void target__run(struct input input)
{
	const struct import_options options = { .job = "job", .dir = getenv("FUZZ_FOLDER") };
	uint8_t choice = input__byte(&input);
	struct import_files files = { 0 };
	struct import_outcome outcome;
	struct store *store;

	fuzz__write(fuzz__path("trace.json"), input);
	if (!import_files__add(&files, fuzz__path("trace.json")) &&
	    !import__run(&options, &files, &outcome)) {
		require(!store__open(options.dir, STORE_READ, &store));
		readers__get_some(store, choice);
		store__free(store);
		unlink(fuzz__path("store.db"));
		unlink(fuzz__path("store.db-wal"));
		unlink(fuzz__path("store.db-shm"));
	}
	import_files__clear(&files);
}
