"""From config keys and tensor names to an architecture and roles."""
