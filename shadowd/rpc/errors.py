"""JSON-RPC's error codes, and those that the protocol adds."""

from enum import IntEnum


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    NOT_FOUND = -32001
    CONFLICT = -32002
    OVER_LIMIT = -32003
    UNAVAILABLE = -32004


class RpcError(Exception):
    def __init__(self, code: Code, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data

    def response(self, request_id: object = None) -> dict[str, object]:
        error: dict[str, object] = {"code": int(self.code), "message": str(self)}
        if self.data is not None:
            error["data"] = self.data
        return {"jsonrpc": "2.0", "error": error, "id": request_id}
