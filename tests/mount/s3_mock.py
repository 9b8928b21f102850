"""A small S3 server on loopback that checks signatures and misbehaves on request."""

import base64
import contextlib
import hashlib
import hmac
import re
import socket
import ssl
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, quote_plus, unquote
from xml.sax.saxutils import escape

KEY_ID = "lsmfs-test"
SECRET = "made/up+SECRET/for+tests"
BUCKET = "bucket"


@dataclass
class Fault:
    """Answers in place of the server: `action` is one of Handler's, such as "drop"."""

    action: str
    arguments: tuple
    times: float
    method: str
    key: str
    condition: object = lambda *_: True


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def setup(self):
        super().setup()
        self.server.connections += 1

    def send(self, status, body=b"", headers=None):
        if self.muted:
            return
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:len(body) // 2] if self.halved else body)

    def date_time_string(self, timestamp=None):
        return super().date_time_string(time.time() + self.server.skew_s)

    # ---- Faults ----

    def error(self, status, code, extra="", headers=None):
        """Like Amazon's, the document quotes the request, token and all."""
        self.send(status, f"<Error><Code>{code}</Code><Message>{escape(str(self.headers))}"
                  f"{SECRET}</Message>{extra}</Error>".encode(), headers)

    def drop(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def lose_reply(self):
        self.muted = True
        self.answer()
        self.drop()

    def cut_reply(self):
        self.halved = True
        self.answer()
        self.drop()

    def hold(self, seconds):
        self.server.released.wait(seconds)
        self.answer()

    def withhold_reply(self):
        self.muted = True
        self.answer()
        self.hang()

    def hang(self):
        self.server.hanging.set()
        self.server.released.wait()
        self.drop()

    # ---- The protocol ----

    def expected_signature(self, scope, signed):
        """From the specification: it shares no code with the client."""
        request = "\n".join([
            self.command,
            quote(unquote(self.path.partition("?")[0])),
            "&".join(f"{quote(name, safe='')}={quote(value, safe='')}"
                     for name, value in sorted(self.query.items())),
            *(f"{name}:{self.headers[name]}" for name in signed.split(";")), "",
            signed,
            self.headers["x-amz-content-sha256"]])
        text = "\n".join(["AWS4-HMAC-SHA256", self.headers["x-amz-date"], scope,
                          hashlib.sha256(request.encode()).hexdigest()])
        key = f"AWS4{self.server.secret}".encode()
        for part in *scope.split("/"), text:
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex()

    def refusal(self):
        key_id, scope, signed, signature = re.fullmatch(
            r"AWS4-HMAC-SHA256 Credential=(.*?)/(.*), ?SignedHeaders=(.*), ?Signature=(.*)",
            self.headers["Authorization"]).groups()
        must_be_signed = {name.lower() for name in self.headers if name.lower().startswith("x-amz-")}
        if key_id != KEY_ID:
            return 403, "InvalidAccessKeyId"
        if scope.split("/")[1] != self.server.region:
            return 400, "AuthorizationHeaderMalformed", f"<Region>{self.server.region}</Region>"
        if self.headers["x-amz-security-token"] != self.server.token:
            return 400, "ExpiredToken"
        if abs(self.server.skew_s) > 900:
            return 403, "RequestTimeTooSkewed"
        if (signature != self.expected_signature(scope, signed)
                or not must_be_signed | {"host"} <= set(signed.split(";"))):
            return 403, "SignatureDoesNotMatch"
        if self.headers["x-amz-content-sha256"] != hashlib.sha256(self.body).hexdigest():
            return 400, "XAmzContentSHA256Mismatch"
        return (404, "NoSuchBucket") if self.bucket != BUCKET else None

    def tag(self):
        data = self.server.objects.get(self.key)
        salt = str(self.server.times.get(self.key)).encode() if self.server.salts_tags else b""
        return data is not None and f'"{hashlib.md5(data + salt).hexdigest()}"'

    def list(self):
        after = self.query.get("continuation-token", "").removeprefix("a+b/=&")
        keys = [key for key in sorted(self.server.objects)
                if key.startswith(self.query["prefix"]) and key > after]
        page = keys[:self.server.page_size]
        parts = [f"<IsTruncated>{str(page != keys).lower()}</IsTruncated>"]
        for key in page:
            moment = time.gmtime(self.server.times.get(key, 0))
            parts.append(f"<Contents><Key>{quote_plus(key, safe='/')}</Key><LastModified>"
                         f"{time.strftime('%Y-%m-%dT%H:%M:%S.000Z', moment)}</LastModified>"
                         f"<Size>{len(self.server.objects[key])}</Size></Contents>")
        if page != keys:
            parts.append(f"<NextContinuationToken>a+b/=&amp;{escape(page[-1])}"
                         "</NextContinuationToken>")
        return 200, ('<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
                     f"{''.join(parts)}<EncodingType>url</EncodingType></ListBucketResult>").encode()

    def get(self):
        data = self.server.objects.get(self.key)
        if data is None:
            return 404, "NoSuchKey"
        if "Range" not in self.headers or self.server.ignores_ranges:
            return 200, data, {"ETag": self.tag()}
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        if first >= len(data):
            return 416, "InvalidRange"
        last = min(last, len(data) - 1)
        return 206, data[first:last + 1], {"Content-Range": f"bytes {first}-{last}/{len(data)}"}

    def put(self):
        heeded = {name: self.headers[name] for name in ("If-Match", "If-None-Match")
                  if name in self.headers and name not in self.server.ignores}
        checksum = self.headers["x-amz-checksum-sha256"]
        if checksum and self.server.refuses_checksums:
            return 400, "InvalidArgument"
        if checksum and base64.b64decode(checksum) != hashlib.sha256(self.body).digest():
            return 400, "BadDigest"
        if not checksum and self.server.has_object_lock:
            return 400, "InvalidRequest"
        if "If-Match" in heeded and not self.tag():
            return 404, "NoSuchKey"
        if self.tag() and ("If-None-Match" in heeded or "If-Match" in heeded
                           and not self.server.matches(heeded["If-Match"], self.tag())):
            return 412, "PreconditionFailed"
        self.server.objects[self.key] = self.body
        self.server.times[self.key] = time.time()
        return 200, b"", {"ETag": self.tag()}

    def delete(self):
        self.server.objects.pop(self.key, None)
        return 204, b""

    def answer(self):
        with self.server.lock:
            result = self.refusal() or getattr(self, self.command.lower() if self.key else "list")()
        (self.send if result[0] < 300 else self.error)(*result)

    def serve(self):
        path, _, query = self.path.partition("?")
        if self.server.domain:
            path = "/" + self.headers["Host"].partition(f".{self.server.domain}:")[0] + path
        self.bucket, _, self.key = unquote(path)[1:].partition("/")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.muted = self.halved = False
        fault = self.server.note(self.command, self.key)
        getattr(self, fault.action if fault else "answer")(*fault.arguments if fault else ())

    do_GET = do_PUT = do_DELETE = serve


class Mock(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.endpoint = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.lock = threading.Lock()
        self.released, self.hanging = threading.Event(), threading.Event()
        self.objects, self.times = {}, {}
        self.requests, self.faults = [], []
        self.connections = 0
        self.secret, self.token, self.region, self.skew_s = SECRET, None, "us-east-1", 0
        self.page_size = 1000
        self.ignores = ()  # conditions
        self.ignores_ranges = False
        self.matches = lambda given, tag: given == tag
        self.salts_tags = False  # each write makes a new tag, as with Amazon's SSE-KMS
        self.has_object_lock = self.refuses_checksums = False
        self.domain = None  # with one, the bucket is named in the host and not in the path
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A client may go away at any point."""
        with contextlib.suppress(OSError):
            raise

    def fail(self, action, *arguments, times=1, method="", key=""):
        """For the next requests with that method, and a key that matches."""
        self.faults.append(Fault(action, arguments, times, method, key))

    def go_down(self):
        self.fail("drop", times=float("inf"))

    def recover(self):
        self.faults.clear()

    def note(self, method, key):
        with self.lock:
            self.requests.append((method, key))
            for fault in list(self.faults):
                if (fault.times > 0 and fault.method in ("", method) and re.search(fault.key, key)
                        and fault.condition()):
                    fault.times -= 1
                    return fault
        return None

    def all_faults_were_met(self):
        return all(fault.times == 0 for fault in self.faults)

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
