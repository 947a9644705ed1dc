"""The files that hold credentials. The list is in `masking`, where intake can reach it."""

from shadowd.masking.credential_files import is_credential

__all__ = ["is_credential"]
