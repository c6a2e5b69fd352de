/* Threads that stay in the kernel. */
#include "workload.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int faults_fd = -1;

/*
 * A fork waits for its userfaultfd event to be read: after the kernel has copied the counters, and
 * before the child shows. Meanwhile a uprobe that comes or goes anywhere waits too, and behind it
 * every fork on the machine. So the process dies if the release is late.
 */
uint64_t do_hold_fork(char **words)
{
	size_t size = (size_t)sysconf(_SC_PAGESIZE);
	void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_api api = { .api = UFFD_API, .features = UFFD_FEATURE_EVENT_FORK };
	struct uffdio_register range = { .range = { (uintptr_t)page, size },
		                         .mode = UFFDIO_REGISTER_MODE_MISSING };

	alarm((unsigned)number(words[0]));
	faults_fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	if (faults_fd < 0 || ioctl(faults_fd, UFFDIO_API, &api) < 0 ||
	    ioctl(faults_fd, UFFDIO_REGISTER, &range) < 0)
		die("userfaultfd");
	return 0;
}

uint64_t do_release_fork(char **words)
{
	struct uffd_msg event;

	(void)words;
	if (read(faults_fd, &event, sizeof(event)) < 0)
		die("userfaultfd");
	close((int)event.arg.fork.ufd);
	close(faults_fd);
	alarm(0);
	return 0;
}

/* The parent of a vfork sleeps uninterruptibly, and this child lasts until either is killed. */
uint64_t do_stick(char **words)
{
	long child = syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0);

	(void)words;
	if (child < 0)
		die("clone");
	if (child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
		pause();
	return 0;
}
