"""The protocol's methods, by topic. Each takes the daemon and its validated params."""
