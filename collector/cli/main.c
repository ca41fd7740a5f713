/* main.c - `lockstep`: finds the command and runs it. */
#include <errno.h>
#include <string.h>

#include "collector/cli/commands.h"
#include "common/log.h"
#include "common/options.h"
#include "common/version.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "run", command__run, "Profile a command on this machine" },
	{ "jobs", command__jobs, "List the jobs that have data" },
	{ "report", command__report, "Say what holds a job up, and where its time goes" },
	{ "profile", command__profile, "Show where a job's time goes" },
	{ "devices", command__devices, "Show the state of a job's GPUs" },
	{ "diff", command__diff, "Compare two jobs, ranks or time ranges" },
	{ "capture", command__capture, "Record a timeline of a running job" },
	{ "stop", command__stop, "End a capture" },
	{ "stacks", command__stacks, "Show where every thread of a job is now" },
	{ "trace", command__trace, "Write a capture as a Chrome or Perfetto trace" },
	{ "import", command__import, "Read PyTorch profiler files into a job" },
	{ "watch", command__watch, "Start a capture whenever a file is saved" },
	{ "mode", command__mode, "Switch GPU profiling to sampled, on-demand or off" },
	{ "ui", command__ui, "Serve the web page for a data directory" },
	{ "doctor", command__doctor, "Check what this machine supports" },
};

static void print_help(FILE *out)
{
	fputs("Usage: lockstep COMMAND [OPTIONS]\n\n"
	      "Profiles jobs on CPUs and GPUs, on one machine or a cluster.\n\nCommands:\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
	fputs("\n`lockstep COMMAND --help` lists a command's options.\n", out);
}

static int run_command(int argc, char **argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(argv[0], commands[i].name))
			return commands[i].run(argc, argv);
	log_error("unknown command '%s'; `lockstep --help` lists the commands", argv[0]);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	int status = EXIT_SUCCESS;

	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "help") && argc > 2)
		status = run_command(2, (char *[]){ argv[2], "--help", NULL });
	else if (!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))
		print_help(stdout);
	else if (!strcmp(argv[1], "--version"))
		puts("lockstep " LOCKSTEP_VERSION);
	else
		status = run_command(argc - 1, argv + 1);

	if ((fflush(stdout) || ferror(stdout)) && status == EXIT_SUCCESS) {
		log_error("cannot write to standard output: %s", strerror(errno));
		return EXIT_FAILURE;
	}
	return status;
}
