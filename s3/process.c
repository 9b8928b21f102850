/* As for AWS's tools, the command is cut into words as by a shell, but no shell runs it. */
#include "process.h"

#include "base/clock.h"
#include "message.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define BLANKS " \t\n"
#define OUTPUT_SIZE_MAX (64 * KIB)
#define POLL_MS 20
/* On a terminal, it may be asking for a code. */
#define PATIENCE_WITH_A_PERSON 10

struct words {
	char *text;
	char **items; /* into `text`; they end in NULL */
};

static void words_release(struct words *words)
{
	free(words->text);
	free(words->items);
}

/* Moves a word from `*from` to `*to`. False if a quote or an escape is left open. */
static bool take_word(const char **from, char **to)
{
	const char *in = *from;
	char quote = '\0';

	for (; *in && (quote || !strchr(BLANKS, *in)); in++) {
		if (*in == '\\' && !in[1])
			return false;

		if (*in == '\\' && (!quote || (quote == '"' && strchr("\"\\", in[1]))))
			*(*to)++ = *++in;
		else if (quote ? *in == quote : *in == '"' || *in == '\'')
			quote = (char)(quote ? '\0' : *in);
		else
			*(*to)++ = *in;
	}
	*(*to)++ = '\0';
	*from = in;
	return !quote;
}

static int split(const char *command, struct words *ret)
{
	size_t count = 0;
	char *out = ret->text = malloc(strlen(command) + 1);

	ret->items = calloc(strlen(command) / 2 + 2, sizeof(char *));
	if (!out || !ret->items)
		return -ENOMEM;

	while (*(command += strspn(command, BLANKS))) {
		ret->items[count++] = out;
		if (!take_word(&command, &out))
			return -EINVAL;
	}
	return count > 0 ? 0 : -EINVAL;
}

int process_check_command(const char *command, const char *origin, struct lsm_error *error)
{
	CLEANUP(words_release) struct words words = { 0 };
	int r = split(command, &words);

	if (r == -EINVAL)
		return s3_fail(error, r, "%s lacks a closing quote, or ends in a backslash",
			       origin);
	return r == 0 ? 0 : s3_no_memory(error);
}

struct run {
	bool on_terminal;
	unsigned limit_s;
	const atomic_bool *cancelled;
	pid_t child;
	int status;
	char *output; /* OUTPUT_SIZE_MAX bytes */
	size_t size;
};

static void run_release(struct run *run)
{
	if (run->output)
		explicit_bzero(run->output, run->size);
	free(run->output);
}

/* What it says on standard error may be secret, so that goes to a terminal and never to a log. */
static int spawn(struct run *run, char **words, int output)
{
	short flags = POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all, none;
	int r;

	sigfillset(&all);
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes,
				 (short)(run->on_terminal ? flags : flags | POSIX_SPAWN_SETSID));
	posix_spawn_file_actions_init(&actions);
	r = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && r == 0 && !run->on_terminal; fd += 2)
		r = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	if (r == 0)
		r = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	if (r == 0)
		r = posix_spawnp(&run->child, words[0], &actions, &attributes, words, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -r;
}

/* Until it has ended, and not until the pipe has: an agent that it starts may hold that open. */
static int collect(struct run *run, int input)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + run->limit_s * NS_PER_S;
	struct pollfd source = { .fd = input, .events = POLLIN };

	while (!*run->cancelled && clock_ns(CLOCK_MONOTONIC) < end_ns) {
		ssize_t size;

		/* An error means that SIGCHLD is ignored, and only the output can tell. */
		if (run->child > 0 && waitpid(run->child, &run->status, WNOHANG) != 0)
			run->child = 0;
		if (poll(&source, 1, run->child > 0 ? POLL_MS : 0) <= 0) {
			if (run->child == 0)
				return 0;
			continue;
		}

		size = read(input, run->output + run->size, OUTPUT_SIZE_MAX - run->size);
		if (size <= 0)
			source.fd = -1;
		run->size += (size_t)MAX(size, 0);
		if (run->size == OUTPUT_SIZE_MAX)
			return -EFBIG;
	}
	return -ETIMEDOUT;
}

static int run_to_its_end(struct run *run, char **words)
{
	int ends[2], r;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;

	r = spawn(run, words, ends[1]);
	close(ends[1]);
	if (r == 0) {
		r = collect(run, ends[0]);
		if (run->child > 0) {
			kill(run->on_terminal ? run->child : -run->child, SIGKILL);
			TEMP_FAILURE_RETRY(waitpid(run->child, NULL, 0));
		}
	}
	close(ends[0]);
	return r;
}

static int judge(const struct run *run, int r, const char *program, struct keys *ret,
		 struct lsm_error *cause)
{
	if (r == -ETIMEDOUT)
		return s3_fail(cause, r, "it gave no answer in %u s, and was ended", run->limit_s);
	if (r == -EFBIG)
		return s3_fail(cause, r, "it printed more than 64 KiB");
	/* As in SECRET=word command, which only a shell would run. */
	if (r != 0 && strchr(program, '='))
		return s3_fail(cause, r, "no shell runs it, so put `env` before a variable");
	if (r != 0)
		return s3_fail(cause, r,
			       "cannot run '%.200s': %s; give its full path, with no ~ or $",
			       program, strerror(-r));
	if (WIFSIGNALED(run->status))
		return s3_fail(cause, -EIO, "it was ended by a signal: %s",
			       strsignal(WTERMSIG(run->status)));
	if (WEXITSTATUS(run->status) != 0)
		return s3_fail(cause, -EIO, "it failed with status %d; run it by hand to see why",
			       WEXITSTATUS(run->status));

	r = process_parse_output(slice_of(run->output, run->size), ret, cause);
	if (r == 0 && keys_have_expired(ret))
		return s3_fail(cause, -EIO, "they have expired; log in again, or check the clock");
	return r;
}

int process_get_keys(const struct config *config, const atomic_bool *cancelled, struct keys *ret,
		     struct lsm_error *error)
{
	CLEANUP(words_release) struct words words = { 0 };
	CLEANUP(keys_release) struct keys keys = { 0 };
	CLEANUP(run_release)
	struct run run = {
		.on_terminal = tcgetpgrp(STDIN_FILENO) == getpgrp() && isatty(STDERR_FILENO),
		.cancelled = cancelled,
		.output = malloc(OUTPUT_SIZE_MAX),
	};
	struct lsm_error cause;
	int r;

	if (!run.output || split(config->process, &words) != 0)
		return s3_no_memory(error);

	run.limit_s = config->timeout_s * (run.on_terminal ? PATIENCE_WITH_A_PERSON : 1);
	r = run_to_its_end(&run, words.items);
	if (judge(&run, r, words.items[0], &keys, &cause) != 0)
		return s3_fail(error, -EHOSTUNREACH, "no keys from %s: %s", config->keys_origin,
			       cause.message);

	*ret = keys;
	keys = (struct keys){ 0 };
	return 0;
}
