"""The S3 client, one call at a time, against a server that misbehaves."""

import contextlib
import socket

import pytest

from harness import MIB, run
from s3_mock import KEY_ID, SECRET, Mock
from s3_servers import OBJECTS

URL = "s3://bucket/a b+c%/é&="
PREFIX = "a b+c%/é&=/"
TOKEN = "made+up/TOKEN=" * 100
FOREVER = float("inf")


def call(*words, url=URL):
    result = run(OBJECTS, url, *words, check=False)
    assert result.stderr == ""
    assert "SECRET/" not in result.stdout and "TOKEN=" not in result.stdout
    return result.stdout


def alphabet(size):
    return ("abcdefghijklmnopqrstuvwxyz" * (size // 26 + 1))[:size]


@pytest.fixture
def server(mock):
    mock.objects[PREFIX + "old"] = alphabet(MIB).encode()
    return mock


@pytest.mark.parametrize("size", [0, 5, 3 * MIB])
def test_an_object_comes_back_under_a_signature_with_a_token(server, monkeypatch, size):
    server.token = TOKEN
    monkeypatch.setenv("AWS_SESSION_TOKEN", TOKEN)
    assert call("put", "new", size).startswith('"')
    assert server.objects[PREFIX + "new"] == alphabet(size).encode()
    assert call("get", "new") == alphabet(size)
    assert call("remove", "new") == call("remove", "new") == ""
    assert call("get", "new").startswith("ENOENT")


def test_an_object_above_the_limit_is_refused(server):
    assert call("get", "old", MIB) == alphabet(MIB)
    assert call("get", "old", MIB - 1).startswith("EFBIG")


@pytest.mark.parametrize("ignored", [False, True])
def test_a_range_is_exact_even_if_the_server_sends_everything(server, ignored):
    server.ignores_ranges = ignored
    for offset, size in (0, 1), (27, 5), (300_000, 400_000), (MIB - 3, 3), (0, MIB):
        assert call("read", "old", offset, size) == alphabet(MIB)[offset:offset + size]
    assert call("read", "old", MIB - 3, 4).startswith("EUCLEAN")
    assert call("read", "old", MIB, 1).startswith("EUCLEAN")
    assert call("read", "absent", 0, 1).startswith("ENOENT")


def test_another_range_is_not_taken_for_ours(server):
    server.fail("send", 206, b"abc", {"Content-Range": "bytes 10-12/99"})
    assert call("read", "old", 1, 3).startswith("EPROTO")


def test_conditions_hold(server):
    tag = call("put", "head", 1, "absent")
    assert call("put", "head", 2, "absent").startswith("EEXIST")
    assert call("put", "head", 3, tag).startswith('"')
    assert call("put", "head", 4, tag).startswith("EEXIST")
    assert call("put", "other", 4, tag).startswith("EEXIST")
    assert server.objects[PREFIX + "head"] == b"abc"
    assert len(server.requests) == 5


def test_a_listing_takes_all_pages_on_one_connection(server):
    names = [f"x/{i} +%&<" for i in range(10)]
    server.objects.update({PREFIX + name: b"12" for name in names})
    server.page_size = 3
    assert call("list", "x/").splitlines() == [f"{name} 2" for name in names]
    assert (len(server.requests), server.connections) == (4, 1)


@pytest.mark.parametrize("odd", [" !\"#$%&'()*+,-.:;<=>?@[\\]^_`{|}~", "%2B%2f%", "+", "é€😀"],
                         ids=["signs", "escapes", "plus", "unicode"])
def test_any_character_is_signed_in_a_key_a_prefix_and_a_token(mock, odd):
    url, names = f"s3://bucket/{odd}", [f"{odd}/{number}{odd}" for number in range(3)]
    mock.page_size = 1
    for name in names:
        assert call("put", name, 2, url=url).startswith('"')
    assert sorted(mock.objects) == [f"{odd}/{name}" for name in names]
    assert call("list", odd, url=url).splitlines() == [f"{name} 2" for name in names]
    assert call("get", names[0], url=url) == "ab"


def test_a_put_carries_a_checksum_unless_that_is_turned_off(server, monkeypatch):
    server.has_object_lock = True
    for size in 0, MIB:
        assert call("put", "new", size).startswith('"')
    server.has_object_lock, server.refuses_checksums = False, True
    assert call("put", "new", 1).startswith("EREMOTEIO")
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "WHEN_REQUIRED")
    assert call("put", "new", 1).startswith('"')


def test_the_bucket_goes_in_the_host_if_the_profile_says_so(server, monkeypatch, tmp_path):
    """libcurl takes every name under localhost for loopback, and asks no resolver."""
    server.domain = "localhost"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://localhost:{server.server_port}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    (tmp_path / "config").write_text("[default]\ns3 =\n  addressing_style = virtual\n")
    with contextlib.ExitStack() as stack:
        # IPv6 is tried first, and must not lead to another program's port.
        with contextlib.suppress(OSError):
            stack.enter_context(socket.socket(socket.AF_INET6)).bind(("::1", server.server_port))
        assert call("read", "old", 0, 3) == "abc"
        assert call("list", "") == f"old {MIB}\n"


def test_an_archived_object_is_named(server):
    server.fail("error", 403, "InvalidObjectState")
    assert "/old is archived" in call("get", "old")


@pytest.mark.parametrize("page", [
    "", "<html>hello</html>", "<ListBucketResult>",
    "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
    "<ListBucketResult><Contents><Key>k</Key></Contents></ListBucketResult>",
    "<ListBucketResult><IsTruncated>true</IsTruncated>"
    "<NextContinuationToken>same</NextContinuationToken></ListBucketResult>"])
def test_a_broken_listing_is_not_taken_for_a_short_one(server, page):
    server.fail("send", 200, page.encode(), times=FOREVER)
    assert call("list", "").startswith("EPROTO")


@pytest.mark.parametrize("fault", [
    ("error", 500, "InternalError"), ("error", 503, "SlowDown"), ("send", 502, b"<html>"),
    ("send", 429), ("error", 409, "ConditionalRequestConflict"), ("error", 400, "RequestTimeout"),
    ("drop",), ("lose_reply",), ("cut_reply",)], ids=str)
def test_passing_failures_are_tried_again(server, fault):
    for words, result in ((("get", "old"), alphabet(MIB)), (("read", "old", 1, 4), "bcde"),
                          (("list", ""), f"old {MIB}\n")):
        server.fail(*fault, times=2)
        assert call(*words) == result
        assert server.all_faults_were_met()
    server.fail(*fault)
    assert call("put", "new", 2 * MIB).startswith('"')
    assert server.objects[PREFIX + "new"] == alphabet(2 * MIB).encode()


@pytest.mark.parametrize("fault", [("error", 503, "SlowDown"), ("drop",), ("hang",)], ids=str)
def test_lasting_failures_end_after_few_tries(server, monkeypatch, fault):
    monkeypatch.setenv("LSMFS_S3_TIMEOUT", "1")
    server.fail(*fault, times=FOREVER)
    output = call("get", "old")
    assert output.startswith("EHOSTUNREACH") and server.endpoint in output
    assert 2 <= len(server.requests) <= 8


@pytest.mark.parametrize("variable, value, start, words", [
    ("AWS_ACCESS_KEY_ID", "other", "EACCES", "does not know the access key id"),
    ("AWS_SECRET_ACCESS_KEY", "other/SECRET/", "EACCES", "secret access key is wrong"),
    ("AWS_SESSION_TOKEN", TOKEN, "EACCES", "session token"),
    ("AWS_REGION", "eu-west-1", "EREMOTE", "set AWS_REGION=us-east-1")], ids=range(4))
def test_a_wrong_setting_is_named(server, monkeypatch, variable, value, start, words):
    monkeypatch.setenv(variable, value)
    output = call("get", "old")
    assert output.startswith(start) and words in output
    assert len(server.requests) == 1


def test_a_wrong_bucket_clock_or_endpoint_is_named(server, monkeypatch):
    assert "ENXIO: there is no bucket other" in call("get", "old", url="s3://other")
    server.fail("send", 404, b"<html>Not found</html>")
    assert "does not answer as S3 does" in call("get", "old")
    server.fail("send", 200, b"<html>Welcome</html>")
    assert "does not answer as S3 does" in call("get", "old")
    server.fail("error", 403, "AccessDenied")
    assert "may write in" in call("put", "old", 1)
    server.skew_s = 3600
    assert "clock" in call("get", "old")

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert f"no answer from the endpoint {endpoint}" in call("get", "old")


def test_a_secret_that_the_server_echoes_is_not_repeated(server, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "PlainWord1234")
    for code in "PlainWord1234", "Bad-PlainWord1234", "PlainWord12":
        server.fail("error", 400, code, f"<Region>{code}</Region>")
        output = call("get", "old")
        assert "400" in output and "PlainWord" not in output


def test_only_the_endpoint_is_contacted(server, monkeypatch):
    with Mock() as other:
        for name in "http_proxy", "all_proxy", "ALL_PROXY":
            monkeypatch.setenv(name, other.endpoint)
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        assert call("read", "old", 0, 3) == "abc"
        server.fail("send", 307, b"", {"Location": f"{other.endpoint}/bucket/old"})
        assert "redirects" in call("get", "old")
        assert other.connections == 0


def make_certificate(path, name):
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=test", "-addext", f"subjectAltName={name}", "-keyout", f"{path}.key",
        "-out", path)
    path.write_text(path.read_text() + path.with_suffix(".key").read_text())
    return path


@pytest.mark.parametrize("name, trusted", [("IP:127.0.0.1", True), ("DNS:other.invalid", False)])
def test_tls_is_verified(mock, monkeypatch, tmp_path, name, trusted):
    certificate = make_certificate(tmp_path / "server", name)
    with Mock(certificate) as secure:
        monkeypatch.setenv("AWS_ENDPOINT_URL", secure.endpoint)
        assert "is not trusted" in call("put", "new", 1)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
        assert ("is not trusted" in call("put", "new", 1)) != trusted
        assert len(secure.objects) == len(secure.requests) == trusted


def test_keys_that_expire_are_read_again_from_their_file(server, monkeypatch, tmp_path):
    def write_keys(token):
        (tmp_path / "keys").write_text(f"[default]\naws_access_key_id = {KEY_ID}\n"
                                       f"aws_secret_access_key = {SECRET}\n"
                                       f"aws_session_token = {token}\n")

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    write_keys("expired")
    server.token = TOKEN
    note = server.note
    server.note = lambda *request: write_keys(TOKEN) or note(*request)
    assert call("read", "old", 0, 3) == "abc"
    assert len(server.requests) == 2


def test_a_build_without_s3_says_so():
    result = run(f"{OBJECTS}_without_s3", URL, "get", "old", check=False)
    assert "lacks S3 support" in result.stdout and "-Ds3=enabled" in result.stdout
