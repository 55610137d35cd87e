from __future__ import annotations


class Error(Exception):
    """Any failure of gpujob.

    `code` is the wire's, such as "bad_op" or "no_memory", or else "no_daemon" or "timeout". `kind` is 1 where
    the request is at fault, and 0 where it may work another time.
    """

    def __init__(self, code: str, message: str, kind: int = 0) -> None:
        super().__init__(code, message, kind)
        self.code = code
        self.message = message
        self.kind = kind

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


Error.__module__ = "gpujob"


def refusal(message: str, code: str = "bad_request") -> Error:
    """An error that is the caller's fault."""
    return Error(code, message, 1)


def from_wire(kind: int, text: str) -> Error:
    code, _, message = text.partition(": ")
    return Error(code, message, kind)
