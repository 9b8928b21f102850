#include "fs_store.h"

#include "base/buffer.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROBE_TIMEOUT_MS 3000

DEFINE_CLEANUP(FILE, fclose)

static bool is_octal(char c)
{
	return c >= '0' && c <= '7';
}

/* The kernel writes a space, tab, newline or backslash as \NNN. */
static char *unescaped_copy(const char *field)
{
	char *copy = malloc(strlen(field) + 1), *out = copy;

	if (!copy)
		return NULL;

	for (const char *c = field; *c; c++) {
		if (c[0] == '\\' && is_octal(c[1]) && is_octal(c[2]) && is_octal(c[3])) {
			*out++ = (char)((c[1] - '0') << 6 | (c[2] - '0') << 3 | (c[3] - '0'));
			c += 3;
		} else {
			*out++ = *c;
		}
	}
	*out = '\0';
	return copy;
}

/* id parent device root point options [optional fields] - type source super-options */
static int add_line(struct fs_mounts *mounts, char *line)
{
	char *head[6], *type, *source, *tail = strstr(line, " - ");
	struct fs_mount *mount;
	const char *owner;
	int r;

	if (!tail)
		return 0;

	tail += strlen(" - ");
	type = strsep(&tail, " ");
	source = strsep(&tail, " ");
	for (size_t i = 0; i < ARRAY_SIZE(head); i++)
		head[i] = strsep(&line, " ");
	if (!tail || !head[5] || strcmp(type, FS_MOUNT_TYPE) != 0)
		return 0;

	r = ARRAY_RESERVE(mounts->items, mounts->capacity, mounts->count + 1);
	if (r < 0)
		return r;

	owner = strstr(tail, "user_id=");
	mount = &mounts->items[mounts->count++];
	*mount = (struct fs_mount){
		.point = unescaped_copy(head[4]),
		.store = unescaped_copy(source),
		.owner = owner ? (uid_t)strtoul(owner + strlen("user_id="), NULL, 10) : 0,
		.read_only = strncmp(head[5], "ro", 2) == 0,
	};
	return mount->point && mount->store ? 0 : -ENOMEM;
}

int fs_mounts_read_from(const char *file, struct fs_mounts *ret)
{
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };
	CLEANUP(fclosep) FILE *stream = fopen(file, "re");
	CLEANUP(freep) char *line = NULL;
	size_t capacity = 0;

	if (!stream)
		return -errno;

	while (getline(&line, &capacity, stream) >= 0) {
		int r = add_line(&mounts, line);

		if (r < 0)
			return r;
	}
	if (!feof(stream))
		return -EIO;

	*ret = mounts;
	mounts = (struct fs_mounts){ 0 };
	return 0;
}

int fs_mounts_read(struct fs_mounts *ret)
{
	int r = fs_mounts_read_from("/proc/self/mountinfo", ret);

	/* A rescue shell may have no /proc, and the tools must work there. */
	if (r == -ENOENT) {
		*ret = (struct fs_mounts){ 0 };
		return 0;
	}
	return r;
}

void fs_mounts_release(struct fs_mounts *mounts)
{
	for (size_t i = 0; i < mounts->count; i++) {
		free(mounts->items[i].point);
		free(mounts->items[i].store);
	}
	free(mounts->items);
	*mounts = (struct fs_mounts){ 0 };
}

const struct fs_mount *fs_mounts_at(const struct fs_mounts *mounts, const char *point)
{
	for (size_t i = mounts->count; i-- > 0;)
		if (strcmp(mounts->items[i].point, point) == 0)
			return &mounts->items[i];
	return NULL;
}

const struct fs_mount *fs_mounts_of(const struct fs_mounts *mounts, const char *store)
{
	for (size_t i = 0; i < mounts->count; i++)
		if (strcmp(mounts->items[i].store, store) == 0)
			return &mounts->items[i];
	return NULL;
}

const struct fs_mount *fs_mounts_live_of(const struct fs_mounts *mounts, const char *store)
{
	for (size_t i = 0; i < mounts->count; i++)
		if (strcmp(mounts->items[i].store, store) == 0 && !fs_mount_dead(&mounts->items[i]))
			return &mounts->items[i];
	return NULL;
}

/* statfs is the one request that the kernel never answers from its caches. */
static _Noreturn void probe(const char *point, int answer)
{
	struct statfs unused;
	bool dead;

	/* If this process gets stuck, it must hold no pipe or lock of its parent's. */
	dup2(answer, 0);
	closefrom(1);

	dead = statfs(point, &unused) < 0 && (errno == ENOTCONN || errno == ECONNABORTED);
	_exit(write(0, &dead, sizeof(dead)) < 0);
}

/* A request to a stopped daemon blocks, so a child makes it. */
bool fs_mount_dead(const struct fs_mount *mount)
{
	struct pollfd answer = { .events = POLLIN };
	bool dead = false, answered;
	int ends[2];
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;

	child = fork();
	if (child == 0)
		probe(mount->point, ends[1]);
	close(ends[1]);

	answer.fd = ends[0];
	answered = child > 0 && TEMP_FAILURE_RETRY(poll(&answer, 1, PROBE_TIMEOUT_MS)) > 0 &&
		   read(ends[0], &dead, sizeof(dead)) > 0;
	close(ends[0]);

	if (child > 0) {
		kill(child, SIGKILL);
		waitpid(child, NULL, answered ? 0 : WNOHANG);
	}
	return dead;
}
