"""A sidecar that gives any coding agent a second pair of eyes.

The public interfaces are the wire protocol, the command line and the file formats. The only
public Python name is `__version__`.
"""

__all__ = ["__version__"]
__version__ = "0.2.0"
