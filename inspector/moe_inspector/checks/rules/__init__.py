"""One rule a file. moe_inspector.checks.rule says what a file holds."""
