/* Processes and threads that do as they are told. Each call returns when the thing is done. */
#pragma once

#include <semaphore.h>
#include <stdbool.h>
#include <sys/types.h>

struct puppet {
	pid_t tid;
	sem_t asked, done;
	int command;
	char name[64];
	struct puppet *other;
	bool ended;
};

/* A child of the test. With a pid above 0, which takes root, it has that pid. */
struct puppet *puppet_new(const char *name, pid_t pid);

struct puppet *puppet_fork(struct puppet *parent);
struct puppet *puppet_thread(struct puppet *parent);
void puppet_rename(struct puppet *puppet, const char *name);
void puppet_setsid(struct puppet *puppet);

/* The thread runs a program that sleeps until it is killed, and takes over its leader's tid. */
void puppet_exec(struct puppet *thread, struct puppet *leader);

/* Ends that one thread. A child of the test is reaped if that was its last. */
void puppet_exit(struct puppet *puppet);

void puppets_end_all(void);
