"""Expected errors. Each message states the failure, the file or setting involved, and the corrective action."""

import errno
import os


class RfbError(Exception):
    """An error that is shown to the user without a traceback."""


class TransientError(RfbError):
    """A failure of the network, a server or the disk. A retry of the same run may succeed."""


class BlockingCheckError(RfbError):
    """The data failed a blocking check. The same run fails again until the source files change."""


def is_disk_full(error: BaseException) -> bool:
    match getattr(error, "orig", error):  # SQLAlchemy keeps the driver's exception in `orig`
        case OSError(errno=int(code)):
            return code == errno.ENOSPC
        case object(sqlite_errorname=str(name)):  # sqlite3 is not imported: it may fail to load after pyarrow
            return name == "SQLITE_FULL"
        case _:  # DuckDB and dbt report ENOSPC only in the message
            return os.strerror(errno.ENOSPC) in str(error)


def is_certificate_error(error: BaseException | None) -> bool:
    """Return whether the exception chain of `error` has a failed certificate verification, which HTTP clients wrap."""
    import ssl

    return error is not None and (
        isinstance(error, ssl.SSLCertVerificationError) or is_certificate_error(error.__cause__ or error.__context__)
    )


def _is_out_of_memory(error: BaseException) -> bool:
    import duckdb

    # dbt, Arrow streams and pending DuckDB results discard the type of DuckDB's exception, and keep its message.
    is_wrapper = isinstance(error, (RuntimeError, OSError, duckdb.InvalidInputException))
    return isinstance(error, (MemoryError, duckdb.OutOfMemoryException)) or (
        is_wrapper and "Out of Memory Error" in str(error)
    )


def translate_system_error(error: BaseException) -> BaseException:
    """Return an `RfbError` if `error` is a full disk, exhausted memory or a denied permission, and else `error`."""
    if isinstance(error, RfbError):
        return error
    if is_disk_full(error):
        cause = str(error).splitlines()[0]
        return TransientError(f"The disk is full ({cause}). No data is lost: free some space, then run again.")
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return RfbError(f"Cannot use {error.filename}: {error.strerror}.")
    if _is_out_of_memory(error):
        return TransientError(
            "There is not enough memory. No data is lost: close other programs, lower DUCKDB_THREADS or raise "
            "DUCKDB_MEMORY_LIMIT, then run again."
        )
    return error
