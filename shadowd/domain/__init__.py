"""The shared vocabulary: frozen types, codes, and the Protocols that outer layers implement."""
