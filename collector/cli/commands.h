/*
 * commands.h - the commands of `lockstep`; main.c has their table. Each gets its own name as
 * argv[0], parses the rest with options__parse() and returns the exit status.
 */
#ifndef LOCKSTEP_COMMANDS_H
#define LOCKSTEP_COMMANDS_H

int command__run(int argc, char **argv);
int command__jobs(int argc, char **argv);
int command__mode(int argc, char **argv);
int command__doctor(int argc, char **argv);
int command__profile(int argc, char **argv);
int command__devices(int argc, char **argv);
int command__diff(int argc, char **argv);
int command__trace(int argc, char **argv);
int command__capture(int argc, char **argv);
int command__stop(int argc, char **argv);
int command__stacks(int argc, char **argv);
int command__report(int argc, char **argv);
int command__import(int argc, char **argv);
int command__ui(int argc, char **argv);
int command__watch(int argc, char **argv);

#endif
