/* Makes an evicted file a local one again. */
#include "remote/fetch/tier_private.h"

#include "env/suffixed.h"
#include "env/whole_file.h"

int tier_download(struct tier *tier, const struct file_identity *file, struct buffer *ret,
		  struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct connection *connection = &tier->connection;
	struct stub stub;
	int r = stub_read(tier->directory, file->kind, file->number, &bytes, &stub);

	if (r != 0 && !tier_is_evicted(tier, file))
		return 0;
	if (r != 0)
		return error_set(error, r, "cannot read %s: %s; run lsmfsck",
				 stub_name_of(file->kind, file->number).text, lsm_strerror(r));

	r = connection_connect(connection, &stub.remote, error)
		    ?: head_file_download(connection->objects, &stub.file, ret, error);
	if (r == -ESTALE)
		r = connection_confirm_loss(connection->env, connection->objects, &stub, error);
	return r ?: 1;
}

int tier_readmit(struct tier *tier, struct store_file *file, struct slice bytes)
{
	const struct file_identity *identity = store_file_identity(file);
	struct stub_name stub = stub_name_of(identity->kind, identity->number);
	/* The name that a new stub has at first, so what a crash leaves is cleared away. */
	struct suffixed_name draft = suffixed_name_of(stub.text, REPLACEMENT_SUFFIX);
	int r;

	if (!tier_is_evicted(tier, identity))
		return 0;

	r = whole_file_write(tier->directory, NULL, draft.text, bytes)
		    ?: storage_rename(tier->directory, draft.text,
				      file_name_of(identity->kind, identity->number).text);
	if (r == 0)
		r = env_sync_directory(tier->connection.env);
	if (r != 0)
		return r;

	tier_forget(tier, identity);
	store_file_reopen(file);
	return storage_remove(tier->directory, stub.text);
}
