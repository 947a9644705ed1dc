"""Whether a file lies on a network mount."""

from pathlib import Path

_NETWORK_TYPES = {
    *("9p", "afpfs", "afs", "beegfs", "ceph", "cifs", "davfs", "gcsfuse", "glusterfs", "gpfs"),
    *("lustre", "nfs", "nfs4", "rclone", "s3fs", "smb3", "smbfs", "sshfs", "vboxsf", "webdav"),
}


def is_on_network(path: Path) -> bool:
    import psutil

    path = path.resolve()
    if path.drive.startswith("\\\\"):
        return True
    try:
        mounts = psutil.disk_partitions(all=True)
    except OSError:
        return False
    # The deepest holds the file, and of two at one place the later.
    holding = [mount for mount in reversed(mounts) if path.is_relative_to(mount.mountpoint)]
    mount = max(holding, key=lambda mount: len(mount.mountpoint), default=None)
    if mount is None:
        return False
    kind = mount.fstype.lower().removeprefix("fuse.")
    return kind in _NETWORK_TYPES or "remote" in mount.opts.split(",")
