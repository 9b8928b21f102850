/*
 * Asks for a secret on the terminal.
 *
 * Signals are blocked while the echo is off. One that arrives ends the wait and stays pending,
 * so it takes its usual effect once the terminal is restored. A process that lives on, as after
 * Ctrl-Z and `fg`, asks again.
 */
#include "secret.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

static int read_line(struct secret *secret, int terminal, int signals)
{
	while (secret->size == 0 || secret->data[secret->size - 1] != '\n') {
		struct pollfd waits[] = { { signals, POLLIN, 0 }, { terminal, POLLIN, 0 } };
		int r;

		if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) < 0)
			return -errno;
		if (waits[0].revents)
			return -EINTR;

		r = secret_read_some(secret, terminal);
		if (r <= 0)
			return r ?: -ECANCELED;
	}
	return 0;
}

static int ask_without_echo(struct secret *secret, const char *prompt, int terminal, int signals)
{
	struct termios before, silent;
	int r;

	if (tcgetattr(terminal, &before) < 0)
		return -errno;

	silent = before;
	silent.c_lflag = (before.c_lflag & ~(tcflag_t)(ECHO | ECHONL)) | ICANON;
	silent.c_iflag |= ICRNL;
	if (tcsetattr(terminal, TCSADRAIN, &silent) < 0)
		return -errno;

	r = dprintf(terminal, "%s", prompt) < 0 ? -errno : read_line(secret, terminal, signals);

	/* Half a passphrase must not be left for the shell to read. */
	tcsetattr(terminal, r == 0 ? TCSADRAIN : TCSAFLUSH, &before);
	dprintf(terminal, "\n");
	return r;
}

static int ask_once(struct secret *secret, const char *prompt, int terminal)
{
	static const int held_back[] = { SIGINT, SIGQUIT, SIGTSTP, SIGTERM, SIGHUP, SIGALRM };
	sigset_t blocked, watched, before;
	int signals, r;

	sigemptyset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(held_back); i++)
		sigaddset(&blocked, held_back[i]);
	pthread_sigmask(SIG_BLOCK, &blocked, &before);

	/* One that the caller has blocked would stay pending, and end every wait. */
	watched = blocked;
	for (size_t i = 0; i < ARRAY_SIZE(held_back); i++)
		if (sigismember(&before, held_back[i]))
			sigdelset(&watched, held_back[i]);

	signals = signalfd(-1, &watched, SFD_CLOEXEC);
	r = signals < 0 ? -errno : ask_without_echo(secret, prompt, terminal, signals);
	if (signals >= 0)
		close(signals);
	if (r < 0)
		secret_release(secret);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return r;
}

int secret_from_terminal(struct secret *secret, const char *prompt)
{
	int r, terminal = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);

	if (terminal < 0)
		return -ENXIO;

	do
		r = ask_once(secret, prompt, terminal);
	while (r == -EINTR);
	close(terminal);
	return r;
}
