/*
 * The process that holds a mount while daemons come and go.
 *
 * The first daemon becomes it by exec, and so it has the process id that the shell or systemd
 * knows. It passes signals on to its child, the daemon, and ends as that does. It holds the
 * connection and the store's locks all the while, so callers only wait between two daemons, and
 * nobody else can open the store.
 *
 * A daemon that leaves for a restart is followed by the installed program, or by the old one again
 * if that does not start. Once the new one serves, the supervisor becomes the new program too. A
 * daemon that dies is followed by the same program, if the mount is supervised.
 */
#pragma once

/* `fd` is as on the command line. Returns the exit status. */
int supervisor_run(const char *fd);
