"""One rule a file, as in moe_inspector.checks.rules. Each looks at a Scan."""
