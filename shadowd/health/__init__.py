"""The diagnosis that `status`, `doctor` and the dashboard show."""
