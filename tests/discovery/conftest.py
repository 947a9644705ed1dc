from tests.support.project_files import person, put

__all__ = ["person", "put"]
