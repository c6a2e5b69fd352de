/* Attaches and closes a tracepoint's program off the loop, since both can block. */
#pragma once

#include "config/set_config.h"
#include "counter/poller.h"
#include "engine/bpf/tracepoint_program.h"

struct attach_job;

/* The callee takes the program's fds. It is NULL if the kernel refused. The job is then over. */
typedef void (*attach_job_fn)(void *userdata, const struct tracepoint_program *program);

/* As tracepoint_program_attach(). The event is one of the config's. NULL when out of memory. */
struct attach_job *attach_job_start(struct poller *poller, struct set_config *config,
                                    const struct event_spec *event, int map_fd, uint32_t offset,
                                    attach_job_fn done, void *userdata);

/* `done` is not called, and the program is closed again. It takes NULL. */
void attach_job_cancel(struct attach_job *attach);

void tracepoint_program_close(struct poller *poller, struct tracepoint_program *program);
