#include "config.h"

#include "message.h"
#include "process.h"
#include "profile.h"

#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#define TIMEOUT_DEFAULT_S 30
#define TIMEOUT_MAX_S 86400

/* What the files say about the chosen profile. */
struct sources {
	const char *name;
	char *credentials_path, *config_path; /* NULL without a home */
	struct profile credentials, config, services;
};

static void sources_release(struct sources *sources)
{
	free(sources->credentials_path);
	free(sources->config_path);
	profile_release(&sources->credentials);
	profile_release(&sources->config);
	profile_release(&sources->services);
}

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static const char *either(const char *first, const char *second)
{
	return first ? first : second;
}

/* Absolute, with ~ expanded: no shell does that in a file or after a comma. */
static int full_path(const char *path, char **ret)
{
	CLEANUP(freep) char *directory = NULL;
	const char *start = "";

	if (strncmp(path, "~/", 2) == 0) {
		/* mount(8) at boot runs without HOME. */
		const struct passwd *user = variable("HOME") ? NULL : getpwuid(geteuid());

		start = user ? user->pw_dir : variable("HOME");
		path += 2;
	} else if (path[0] != '/') {
		directory = get_current_dir_name();
		start = directory;
	}
	if (start && asprintf(ret, "%s%s%s", start, *start ? "/" : "", path) < 0) {
		*ret = NULL;
		return -ENOMEM;
	}
	return 0;
}

static int require_file(const char *path, const char *what, struct lsm_error *error)
{
	if (path && access(path, R_OK) == 0)
		return 0;
	return s3_fail(error, -EINVAL, "cannot read the %s %s: %s", what, either(path, ""),
		       strerror(path ? errno : ENOENT));
}

static int read_config_file(struct sources *sources, struct lsm_error *error)
{
	const char *path = sources->config_path, *services;
	int r = 0;

	if (strcmp(sources->name, "default") == 0)
		r = profile_read(&sources->config, path, NULL, sources->name, error);
	if (r == 0)
		r = profile_read(&sources->config, path, "profile", sources->name, error);
	services = profile_get(&sources->config, "services");
	if (r != 0 || !services)
		return r;

	r = profile_read(&sources->services, path, "services", services, error);
	if (r == 0 && !sources->services.found)
		return s3_fail(error, -EINVAL, "%s has no [services %s], which profile %s names",
			       path, services, sources->name);
	return r;
}

static int read_sources(struct sources *sources, const char *given, struct lsm_error *error)
{
	const char *chosen = either(variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"));
	const char *usual = either(variable("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials");
	int r = 0;

	sources->name = either(chosen, "default");
	if (full_path(either(given, usual), &sources->credentials_path) != 0 ||
	    full_path(either(variable("AWS_CONFIG_FILE"), "~/.aws/config"),
		      &sources->config_path) != 0)
		return s3_no_memory(error);

	if (given)
		r = require_file(sources->credentials_path, "credentials file", error);
	if (r == 0 && sources->credentials_path)
		r = profile_read(&sources->credentials, sources->credentials_path, NULL,
				 sources->name, error);
	if (r == 0 && sources->config_path)
		r = read_config_file(sources, error);
	if (r == 0 && chosen && !sources->credentials.found && !sources->config.found)
		return s3_fail(error, -EINVAL,
			       "there is no profile %s in %s or %s; check AWS_PROFILE", chosen,
			       either(sources->credentials_path, "a credentials file"),
			       either(sources->config_path, "a config file"));
	return r;
}

static const char *from_files(const struct sources *sources, const char *key)
{
	return either(profile_get(&sources->credentials, key), profile_get(&sources->config, key));
}

/* These go into headers, where a line's end would start another. */
static bool is_one_word(const char *text)
{
	for (; text && *text; text++)
		if ((unsigned char)*text <= ' ' || (unsigned char)*text >= 0x7f)
			return false;
	return true;
}

int keys_set(struct keys *keys, const char *id, const char *secret, const char *token,
	     const char *origin, struct lsm_error *error)
{
	if (!id || !secret)
		return s3_fail(error, -EINVAL, "%s is missing from %s",
			       id ? "the secret access key" : "the access key id", origin);
	if (!is_one_word(id) || !is_one_word(token) || strpbrk(secret, "\r\n"))
		return s3_fail(error, -EINVAL,
			       "a key or token in %s holds a blank or a stray character; copy it "
			       "again",
			       origin);

	keys->id = strdup(id);
	keys->secret = strdup(secret);
	keys->token = token ? strdup(token) : NULL;
	return keys->id && keys->secret && (keys->token || !token) ? 0 : s3_no_memory(error);
}

static bool has_keys(const struct profile *profile)
{
	return profile_get(profile, "aws_access_key_id") ||
	       profile_get(profile, "aws_secret_access_key");
}

static int set_keys_from(struct keys *keys, const struct profile *profile, const char *origin,
			 struct lsm_error *error)
{
	return keys_set(keys, profile_get(profile, "aws_access_key_id"),
			profile_get(profile, "aws_secret_access_key"),
			profile_get(profile, "aws_session_token"), origin, error);
}

/*
 * The setting by which AWS's tools would get other keys than those in `profile`, or NULL.
 * Beside role_arn, keys only serve to ask for the role's. A file that was named stands
 * for itself, as the key variables do.
 */
static const char *indirect_source(const struct sources *sources, const struct profile *profile,
				   bool given)
{
	static const char *const settings[] = { "role_arn", "sso_session", "sso_start_url" };

	if (has_keys(profile) || profile_get(profile, PROCESS_SETTING)) {
		bool has_role =
			given ? profile_get(profile, "role_arn") : from_files(sources, "role_arn");

		return has_role ? "role_arn" : NULL;
	}
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (from_files(sources, settings[i]))
			return settings[i];
	return NULL;
}

static int load_process(struct config *config, const char *command, const char *name,
			const char *path, const struct s3_settings *settings,
			struct lsm_error *error)
{
	if (settings->credentials && settings->distrusts_credentials)
		return s3_fail(
			error, -EPERM,
			"the store names %s, which runs a command; if you trust that, give the "
			"file as the credentials yourself",
			path);
	if (asprintf(&config->keys_origin, "the " PROCESS_SETTING " of profile %s of %s", name,
		     path) < 0) {
		config->keys_origin = NULL;
		return s3_no_memory(error);
	}

	config->process = strdup(command);
	if (!config->process)
		return s3_no_memory(error);
	return process_check_command(command, config->keys_origin, error);
}

/* In the order of AWS's tools: the credentials file's keys, a command, the config file's keys. */
static int load_keys_of_profile(struct config *config, const struct sources *sources,
				const struct s3_settings *settings, struct lsm_error *error)
{
	bool given = settings->credentials;
	bool in_credentials = given || has_keys(&sources->credentials) ||
			      profile_get(&sources->credentials, PROCESS_SETTING);
	const struct profile *profile = in_credentials ? &sources->credentials : &sources->config;
	const char *path = in_credentials ? sources->credentials_path : sources->config_path;
	const char *indirect = indirect_source(sources, profile, given);
	const char *command = profile_get(profile, PROCESS_SETTING);

	if (indirect)
		return s3_fail(error, -EINVAL,
			       "profile %s gets its keys through %s, which lsmfs does not do; use "
			       "another profile, with " PROCESS_SETTING
			       " = aws configure export-credentials --profile %s",
			       sources->name, indirect, sources->name);
	if (given) {
		config->credentials = strdup(path);
		if (!config->credentials)
			return s3_no_memory(error);
	}

	if (command && !(in_credentials && has_keys(profile)))
		return load_process(config, command, sources->name, path, settings, error);
	if (!has_keys(profile))
		return s3_fail(error, -EINVAL,
			       "no S3 credentials: %sput aws_access_key_id and "
			       "aws_secret_access_key under [%s] in %s",
			       given ? "" : "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or ",
			       sources->name,
			       either(sources->credentials_path, "~/.aws/credentials"));

	if (asprintf(&config->keys_origin, "profile %s of %s", sources->name, path) < 0) {
		config->keys_origin = NULL;
		return s3_no_memory(error);
	}
	if (in_credentials) {
		config->keys_file = strdup(path);
		config->profile = strdup(sources->name);
		if (!config->keys_file || !config->profile)
			return s3_no_memory(error);
	}
	return set_keys_from(&config->keys, profile, config->keys_origin, error);
}

static int load_keys(struct config *config, const struct sources *sources,
		     const struct s3_settings *settings, struct lsm_error *error)
{
	const char *id = variable("AWS_ACCESS_KEY_ID"), *secret = variable("AWS_SECRET_ACCESS_KEY");

	if (settings->credentials || (!id && !secret))
		return load_keys_of_profile(config, sources, settings, error);

	config->keys_origin = strdup("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
	if (!config->keys_origin)
		return s3_no_memory(error);
	return keys_set(&config->keys, id, secret, variable("AWS_SESSION_TOKEN"),
			config->keys_origin, error);
}

bool region_is_valid(const char *region)
{
	size_t size = strspn(region, "abcdefghijklmnopqrstuvwxyz0123456789-_"
				     "ABCDEFGHIJKLMNOPQRSTUVWXYZ");

	return size > 0 && size <= REGION_SIZE_MAX && region[size] == '\0';
}

/* Sets `ret` to the place of `value` among `choices`. No value is the first of them. */
static int choose(const char *setting, const char *value, const char *const choices[],
		  unsigned *ret, struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer names = { 0 };

	for (unsigned i = 0; choices[i]; i++) {
		if (!value || strcasecmp(value, choices[i]) == 0) {
			*ret = i;
			return 0;
		}
		buffer_printf(&names, "%s%s",
			      i == 0           ? ""
			      : choices[i + 1] ? ", "
					       : " or ",
			      choices[i]);
	}
	return names.failed ? s3_no_memory(error)
			    : s3_fail(error, -EINVAL, "%s must be %s", setting, (char *)names.data);
}

/* The settings in which servers other than Amazon's differ. */
static int load_dialect(struct config *config, const struct sources *sources,
			struct lsm_error *error)
{
	static const char *const styles[] = { [ADDRESSING_AUTO] = "auto",
					      [ADDRESSING_PATH] = "path",
					      [ADDRESSING_VIRTUAL] = "virtual",
					      NULL };
	static const char *const checksums[] = { "when_supported", "when_required", NULL };
	unsigned style = 0, omits_checksums = 0;
	int r;

	r = choose("the profile's addressing_style",
		   either(from_files(sources, "s3.addressing_style"),
			  from_files(sources, "addressing_style")),
		   styles, &style, error);
	if (r == 0)
		r = choose("AWS_REQUEST_CHECKSUM_CALCULATION or the profile's "
			   "request_checksum_calculation",
			   either(variable("AWS_REQUEST_CHECKSUM_CALCULATION"),
				  from_files(sources, "request_checksum_calculation")),
			   checksums, &omits_checksums, error);
	config->addressing = style;
	config->omits_checksums = omits_checksums;
	return r;
}

static int load_server(struct config *config, const struct sources *sources, const char *given,
		       struct lsm_error *error)
{
	const struct {
		const char *endpoint, *origin;
	} choices[] = {
		{ given, "the endpoint option" },
		{ variable("AWS_ENDPOINT_URL_S3"), "AWS_ENDPOINT_URL_S3" },
		{ variable("AWS_ENDPOINT_URL"), "AWS_ENDPOINT_URL" },
		{ profile_get(&sources->services, "s3.endpoint_url"), "the profile's services" },
		{ from_files(sources, "s3.endpoint_url"), "the profile's s3 settings" },
		{ from_files(sources, "endpoint_url"), "the profile's endpoint_url" },
	};
	const char *region = either(either(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION")),
				    either(from_files(sources, "region"), "us-east-1"));
	size_t i = 0;

	if (!region_is_valid(region))
		return s3_fail(error, -EINVAL,
			       "the region must be a name like eu-west-1; check AWS_REGION and the "
			       "profile's region");

	config->region = strdup(region);
	if (!config->region)
		return s3_no_memory(error);

	while (i + 1 < ARRAY_SIZE(choices) && !choices[i].endpoint)
		i++;
	return address_locate(&config->address, choices[i].endpoint, choices[i].origin, region,
			      config->addressing, error);
}

static int load_transport(struct config *config, const struct sources *sources,
			  struct lsm_error *error)
{
	const char *bundle = either(variable("AWS_CA_BUNDLE"), from_files(sources, "ca_bundle"));
	const char *timeout = variable("LSMFS_S3_TIMEOUT");
	unsigned long seconds = timeout ? strtoul(timeout, NULL, 10) : TIMEOUT_DEFAULT_S;

	if (seconds == 0 || seconds > TIMEOUT_MAX_S ||
	    (timeout && timeout[strspn(timeout, "0123456789")]))
		return s3_fail(error, -EINVAL,
			       "LSMFS_S3_TIMEOUT must be a number of seconds from 1 to %d",
			       TIMEOUT_MAX_S);

	config->timeout_s = (unsigned)seconds;
	if (!bundle)
		return 0;
	if (full_path(bundle, &config->ca_bundle) != 0)
		return s3_no_memory(error);
	return require_file(config->ca_bundle, "CA bundle", error);
}

static int load_place(struct config *config, struct sources *sources,
		      const struct s3_settings *settings, struct lsm_error *error)
{
	int r = address_parse(&config->address, settings->url, error);

	if (r == 0)
		r = read_sources(sources, settings->credentials, error);
	if (r == 0)
		r = load_dialect(config, sources, error);
	return r != 0 ? r : load_server(config, sources, settings->endpoint, error);
}

int config_load(struct config *config, const struct s3_settings *settings, struct lsm_error *error)
{
	CLEANUP(sources_release) struct sources sources = { 0 };
	int r = load_place(config, &sources, settings, error);

	if (r == 0)
		r = load_keys(config, &sources, settings, error);
	return r != 0 ? r : load_transport(config, &sources, error);
}

int s3_resolve(const struct s3_settings *settings, char **endpoint, struct lsm_error *error)
{
	CLEANUP(sources_release) struct sources sources = { 0 };
	CLEANUP(config_release) struct config config = { 0 };
	struct s3_settings place = *settings;
	int r;

	place.url = either(place.url, "s3://any-bucket");
	r = load_place(&config, &sources, &place, error);
	if (r == 0)
		*endpoint = config.address.is_amazon ? NULL : TAKE(config.address.endpoint);
	return r;
}

int config_read_keys_again(const struct config *config, struct keys *ret)
{
	CLEANUP(profile_release) struct profile profile = { 0 };
	struct keys keys = { 0 };
	int r;

	if (!config->keys_file)
		return -ENOENT;

	r = profile_read(&profile, config->keys_file, NULL, config->profile, NULL);
	if (r == 0)
		r = set_keys_from(&keys, &profile, config->keys_origin, NULL);
	if (r != 0)
		keys_release(&keys);
	else
		*ret = keys;
	return r;
}

bool keys_have_expired(const struct keys *keys)
{
	return keys->expires != 0 && time(NULL) >= keys->expires;
}

void keys_release(struct keys *keys)
{
	free(keys->id);
	free(keys->secret);
	free(keys->token);
	*keys = (struct keys){ 0 };
}

void config_release(struct config *config)
{
	address_release(&config->address);
	keys_release(&config->keys);
	free(config->region);
	free(config->ca_bundle);
	free(config->process);
	free(config->keys_origin);
	free(config->keys_file);
	free(config->profile);
	free(config->credentials);
}
