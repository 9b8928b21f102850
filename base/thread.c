#include "base/thread.h"

#include <signal.h>

int quiet_thread_start(pthread_t *thread, void *(*function)(void *), void *argument,
		       const char *name)
{
	sigset_t all, before;
	int r;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	r = -pthread_create(thread, NULL, function, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (r == 0 && name)
		pthread_setname_np(*thread, name);
	return r;
}
