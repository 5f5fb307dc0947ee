"""What a failed request to a store means: a missing file, a refusal, or no answer.

Only the first is a `FileNotFoundError`, so nothing else can be taken for an empty chunk or a lost
record. s3fs alone cannot tell them apart: to it, an expired token, an archived object and a missing
key in a bucket that may not be listed are all a `PermissionError`.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Literal

from fsspec import AbstractFileSystem

from tiledseg.errors import StorageError
from tiledseg.json_types import Record

Action = Literal["read", "list", "copy", "write", "delete"]

DENIED_IS_MISSING = "TILEDSEG_DENIED_IS_MISSING"
"""The variable that lists, between commas, the URLs under which a denied key is a missing one."""

NO_CREDENTIALS = (
    "No AWS credentials were found, so only public files can be read; set AWS_PROFILE, or "
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
)

_RENEW = "The AWS credentials have expired; renew them"
_CORRECT = "The AWS credentials are not valid; correct them, or remove them to read public files"
_REMEDIES = {
    "ExpiredToken": _RENEW,
    "TokenRefreshRequired": _RENEW,
    "InvalidAccessKeyId": _CORRECT,
    "InvalidToken": _CORRECT,
    "SignatureDoesNotMatch": _CORRECT,
    "InvalidObjectState": "It is archived; restore it first",
}
_CLIENT_LIBRARIES = ("aiobotocore", "aiohttp", "botocore", "urllib3")


class DeniedError(StorageError):
    """A file is there, and may not be read."""


class DeniedOrMissingError(StorageError, PermissionError):
    """A key was denied, and without the right to list, nothing shows whether it is there."""


class DeniedAndMissingError(FileNotFoundError):
    """A key was denied only because no object has it. It may still be a folder's."""


@contextlib.contextmanager
def asking(system: AbstractFileSystem, path: str, action: Action = "read") -> Iterator[None]:
    """Raise what the failure of a request for `path` means."""
    try:
        yield
    except Exception as error:
        meant = meaning(error, system, path, action)
        if meant is error:
            raise
        raise meant from error


def meaning(
    error: Exception, system: AbstractFileSystem, path: str, action: Action = "read"
) -> Exception:
    """Return the error to raise in place of a client library's. It may ask the store again."""
    if code_of(error) in ("400", "403"):  # The answer to a HEAD has no body to give a reason in.
        try:
            system.cat_file(path, start=0, end=1)
        except Exception as fuller:
            error = fuller
    reason = reason_for(error)
    if reason is None:
        return error
    location = system.unstrip_protocol(path)
    message = f"cannot {action} {location}: {reason}"
    if not is_denial(error):
        return StorageError(message)
    hint = f". {NO_CREDENTIALS}" if system.anon else ""
    if action not in ("read", "copy"):
        return StorageError(message + hint)
    bucket, key, _ = system.split_path(path)
    first_keys = list_some(system, bucket, key)
    if first_keys == [key]:
        return DeniedError(message + hint)
    if first_keys is not None or _is_declared_missing(location):
        return DeniedAndMissingError(location)
    return DeniedOrMissingError(
        f"{message}. Either it is forbidden, or it is missing, as an empty chunk is; without the "
        "right to list, S3 answers both alike. Grant s3:ListBucket, or, if all that is there may "
        f"be read, set {DENIED_IS_MISSING}={_dataset_of(location)} on every machine{hint}"
    )


def code_of(error: BaseException) -> str | None:
    """Return S3's code for a refusal, such as ``ExpiredToken``; and None for any other error."""
    answer = getattr(error.__cause__, "response", None)  # s3fs raises from botocore's error.
    return answer.get("Error", {}).get("Code") if isinstance(answer, dict) else None


def is_denial(error: BaseException) -> bool:
    """Return whether S3 knew who asked, and refused without any other reason."""
    return code_of(error) in ("AccessDenied", "403")


def listing(
    system: AbstractFileSystem, bucket: str, prefix: str, **options: object
) -> Record | None:
    """Return S3's first page of the keys that have a prefix; None without the right to list."""
    with asking(system, f"{bucket}/{prefix}", "list"):
        try:
            return system.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **options)
        except PermissionError as error:
            if is_denial(error):
                return None
            raise


def list_some(system: AbstractFileSystem, bucket: str, prefix: str) -> list[str] | None:
    """Return the first key that has a prefix, if any has; or None without the right to list."""
    answer = listing(system, bucket, prefix, MaxKeys=1)
    if answer is None:
        return None
    return [entry["Key"] for entry in answer.get("Contents", ())]


def reason_for(error: BaseException) -> str | None:
    """Say why a store failed; None for a missing file, and for errors that are not a store's."""
    code = code_of(error)
    if code in ("NoSuchKey", "404"):
        return None
    if code:
        answer = f"S3 answered {code} ({str(error.args[-1]).rstrip('.')})"
        return f"{answer}. {_REMEDIES[code]}" if code in _REMEDIES else answer
    is_from_client = type(error).__module__.partition(".")[0] in _CLIENT_LIBRARIES
    if is_from_client or isinstance(error, ConnectionError | TimeoutError):
        return (
            f"the request failed ({str(error) or type(error).__name__}); "
            "check the network, the server and the credentials"
        )
    return None


def _is_declared_missing(location: str) -> bool:
    folders = (url.strip().rstrip("/") for url in os.environ.get(DENIED_IS_MISSING, "").split(","))
    return any(location.startswith(f"{folder}/") for folder in folders if folder)


def _dataset_of(location: str) -> str:
    """Return the zarr that a key lies in, or else its folder without any chunk numbers."""
    before, suffix, _ = location.partition(".zarr/")
    if suffix:
        return f"{before}.zarr"
    in_bucket = re.fullmatch(r"(.+?://[^/]+.*?)(/c)?(/\d+)*/[^/]*", location)
    return in_bucket[1] if in_bucket else location
