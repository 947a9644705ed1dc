"""Where configuration and state live."""

from pathlib import Path

from shadowd.domain.types import frozen


@frozen
class Home:
    config_dir: Path
    state_dir: Path

    @classmethod
    def locate(cls, folder: Path | None) -> "Home":
        """Use `folder` for both config and state, or else the platform's standard folders."""
        if folder is not None:
            folder = folder.expanduser().absolute()
            return cls(folder, folder)
        import platformdirs

        return cls(
            platformdirs.user_config_path("shadowd", appauthor=False),
            platformdirs.user_state_path("shadowd", appauthor=False),
        )

    @property
    def config_file(self) -> Path:
        return self.config_dir / "config.json"
