/* Threads and children. */
#include "workload.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_SIZE (256 << 10)

/* A lasting thread, which runs `words` each time it is woken. */
struct member {
	struct member *next;
	char **words;
	sem_t wake;
	sem_t done;
};

static struct member *members;

static pthread_t thread_new(void *(*function)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	errno = pthread_create(&thread, &attributes, function, argument);
	if (errno)
		die("pthread_create");
	pthread_attr_destroy(&attributes);
	return thread;
}

void thread_start(void *(*function)(void *), void *argument)
{
	pthread_detach(thread_new(function, argument));
}

static pid_t check_birth(pid_t pid)
{
	if (pid < 0)
		die("fork");
	if (pid == 0)
		members = NULL;
	return pid;
}

static pid_t child_new(void)
{
	return check_birth(fork());
}

static void child_wait(pid_t pid)
{
	int status;

	errno = ECHILD;
	if (waitpid(pid, &status, 0) < 0 || status != 0)
		die("a child failed");
}

static void *member_main(void *argument)
{
	struct member *member = argument;

	while (sem_post(&member->done) == 0 && sem_wait(&member->wake) == 0)
		command_run(member->words);
	die("semaphore");
}

uint64_t do_threads(char **words)
{
	for (uint64_t n = number(words[0]); n > 0; n--) {
		struct member *member = calloc(1, sizeof(*member));

		if (!member)
			die("calloc");
		sem_init(&member->wake, 0, 0);
		sem_init(&member->done, 0, 0);
		member->next = members;
		members = member;
		thread_start(member_main, member);
		sem_wait(&member->done);
	}
	return 0;
}

uint64_t do_each(char **words)
{
	uint64_t n = 0;

	for (struct member *member = members; member; member = member->next, n++) {
		member->words = words;
		sem_post(&member->wake);
	}
	for (struct member *member = members; member; member = member->next)
		sem_wait(&member->done);
	return n;
}

static void *brief_main(void *words)
{
	command_run(words);
	return NULL;
}

uint64_t do_brief_threads(char **words)
{
	for (uint64_t n = number(words[0]); n > 0; n--)
		pthread_join(thread_new(brief_main, words + 1), NULL);
	return 0;
}

uint64_t do_brief_children(char **words)
{
	for (uint64_t n = number(words[0]); n > 0; n--) {
		pid_t pid = child_new();

		if (pid == 0) {
			command_run(words + 1);
			_exit(0);
		}
		child_wait(pid);
	}
	return 0;
}

/* As systemd starts a service. A move by cgroup.procs would first wait for milliseconds. */
uint64_t do_in_cgroup(char **words)
{
	int fd = open(words[0], O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct clone_args arguments = { .flags = CLONE_INTO_CGROUP,
		                        .exit_signal = SIGCHLD,
		                        .cgroup = (uint64_t)fd };
	long pid = fd < 0 ? -1 : syscall(SYS_clone3, &arguments, sizeof(arguments));

	if (pid < 0)
		die(words[0]);
	if (pid == 0) {
		command_run(words + 1);
		_exit(0);
	}
	close(fd);
	child_wait((pid_t)pid);
	return (uint64_t)pid;
}

static struct channel *channel_new(struct channel value)
{
	struct channel *channel = malloc(sizeof(*channel));

	if (!channel)
		die("malloc");
	*channel = value;
	return channel;
}

static struct channel channel_connect(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		die(path);
	return (struct channel){ fd, fd };
}

static void *driven_main(void *argument)
{
	struct channel channel = *(struct channel *)argument;

	free(argument);
	channel_serve(channel);
	close(channel.in);
	return NULL;
}

uint64_t do_thread(char **words)
{
	thread_start(driven_main, channel_new(channel_connect(words[0])));
	return 0;
}

/* The child moves its channel to fds 0 and 1 and drops the rest, so that it can `exec`. */
static pid_t drive_child(pid_t pid, const char *path)
{
	if (pid == 0) {
		struct channel channel = channel_connect(path);

		if (dup2(channel.in, STDIN_FILENO) < 0 || dup2(channel.out, STDOUT_FILENO) < 0)
			die("dup2");
		syscall(__NR_close_range, STDERR_FILENO + 1, ~0U, 0);
		channel_serve((struct channel){ STDIN_FILENO, STDOUT_FILENO });
		_exit(0);
	}
	return pid;
}

uint64_t do_child(char **words)
{
	return (uint64_t)drive_child(child_new(), words[0]);
}

uint64_t do_sibling(char **words)
{
	struct clone_args arguments = { .flags = CLONE_PARENT };
	pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

	return (uint64_t)drive_child(check_birth(pid), words[0]);
}

uint64_t do_orphan(char **words)
{
	pid_t pid = child_new();

	if (pid == 0) {
		drive_child(child_new(), words[0]);
		_exit(0);
	}
	child_wait(pid);
	return 0;
}

static void *successor_main(void *argument)
{
	driven_main(argument);
	_exit(0);
}

uint64_t do_leader_exit(char **words)
{
	(void)words;
	thread_start(successor_main, channel_new(channel_current()));
	pthread_exit(NULL);
}
