from tests.support.project_files import person, project, put

__all__ = ["person", "project", "put"]
