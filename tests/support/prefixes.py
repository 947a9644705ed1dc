"""How much of a request a provider's prompt cache could have served."""


def shared(body, other):
    """The length of the longest prefix that both have."""
    pairs = enumerate(zip(body, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(body), len(other)))


def new_bytes(bodies):
    """For each request, the bytes that no earlier one began with."""
    return [
        len(body) - max((shared(body, earlier) for earlier in bodies[:index]), default=0)
        for index, body in enumerate(bodies)
    ]
